package report

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"skerry.io/skerry/runtime-shim/abi"
)

// machine is all that the node may choose in a secure guest's device tree.
type machine struct {
	commandLine  string
	low, high    uint64
	cores, slots uint32
}

// checkTree returns the command line of a tree that is otherwise just what the back ends write for some size of
// guest. Anything more could give the node a console or an initrd, or pass the window off as private memory.
func checkTree(blob []byte) (commandLine string, err error) {
	found, err := flatten(blob)
	if err != nil {
		return "", err
	}
	m := describedBy(found)
	if m.low > abi.GuestLowMemory || m.high > 1<<48 || m.cores > abi.MaxGuestCores || m.slots > abi.BridgeSlot {
		return "", errors.New("it has memory among the devices, or too many cores or devices")
	}
	expected := m.tree()
	for i, item := range found {
		if i >= len(expected) || item != expected[i] {
			if i < len(expected) && slices.Contains(expected[i:], item) {
				return "", fmt.Errorf("it lacks %q", expected[i].node+expected[i].name)
			}
			return "", fmt.Errorf("it has an unexpected %.200q", item.node+item.name)
		}
	}
	if rest := expected[len(found):]; len(rest) > 0 {
		return "", fmt.Errorf("it lacks %q", rest[0].node+rest[0].name)
	}
	return m.commandLine, nil
}

func describedBy(items []item) (m machine) {
	for _, item := range items {
		switch {
		case item.node == "/chosen/" && item.name == "bootargs":
			m.commandLine = strings.TrimSuffix(item.value, "\x00")
		case item.node == "/memory@0/" && item.name == "reg":
			var ranges [3 * 16]byte
			copy(ranges[:], item.value)
			m.low, m.high = binary.BigEndian.Uint64(ranges[8:]), binary.BigEndian.Uint64(ranges[40:])
		case item.name == "" && strings.HasPrefix(item.node, "/cpus/cpu@"):
			m.cores++
		case item.name == "" && strings.HasPrefix(item.node, "/device@"):
			m.slots++
		}
	}
	return m
}

type builder []item

// node adds one with its properties, as pairs of a name and a value.
func (b *builder) node(path string, properties ...string) {
	*b = append(*b, item{node: path})
	for pair := range slices.Chunk(properties, 2) {
		*b = append(*b, item{path, pair[0], pair[1]})
	}
}

func text(value string) string { return value + "\x00" }

func cells(values ...uint32) string { return encode(values) }

func ranges(values ...uint64) string { return encode(values) }

func encode[Number uint32 | uint64](values []Number) string {
	encoded, _ := binary.Append(nil, binary.BigEndian, values) // It fails only for other types.
	return string(encoded)
}

// tree mirrors hypervisor/devices/src/boot/arch/device_tree.rs. The tests of both hold them to testdata/guest.dtb.
func (m machine) tree() (b builder) {
	const gic, firstPool, poolSize = 1, 2, abi.GuestWindowSize / 2
	b.node("/", "compatible", text("linux,dummy-virt"), "#address-cells", cells(2), "#size-cells", cells(2), "interrupt-parent", cells(gic))
	b.node("/chosen/", "bootargs", text(m.commandLine))

	memory := ranges(0, m.low, abi.GuestWindow, abi.GuestWindowSize)
	if m.high > 0 {
		memory += ranges(abi.GuestHighMemory, m.high)
	}
	b.node("/memory@0/", "device_type", text("memory"), "reg", memory)
	b.node("/reserved-memory/", "#address-cells", cells(2), "#size-cells", cells(2), "ranges", "")
	for pool := range uint32(2) {
		start := abi.GuestWindow + uint64(pool)*poolSize
		b.node(fmt.Sprintf("/reserved-memory/pool@%x/", start),
			"compatible", text("restricted-dma-pool"), "reg", ranges(start, poolSize), "phandle", cells(firstPool+pool))
	}

	b.node("/psci/", "compatible", text("arm,psci-0.2"), "method", text("hvc"))
	b.node("/cpus/", "#address-cells", cells(1), "#size-cells", cells(0))
	for core := range m.cores {
		affinity := core/16<<8 | core%16
		b.node(fmt.Sprintf("/cpus/cpu@%x/", affinity),
			"device_type", text("cpu"), "compatible", text("arm,armv8"), "enable-method", text("psci"), "reg", cells(affinity))
	}

	b.node(fmt.Sprintf("/interrupt-controller@%x/", abi.GuestArm64Distributor),
		"compatible", text("arm,gic-v3"), "interrupt-controller", "", "#interrupt-cells", cells(3), "#address-cells", cells(0),
		"reg", ranges(abi.GuestArm64Distributor, 64<<10, abi.GuestArm64Redistributors, uint64(m.cores)*(128<<10)), "phandle", cells(gic))
	b.node("/timer/", "compatible", text("arm,armv8-timer"), "always-on", "", "interrupts", cells(1, 13, 4, 1, 14, 4, 1, 11, 4, 1, 10, 4))
	for slot := range m.slots {
		address, pool := abi.GuestDevices+uint64(slot)*abi.GuestDeviceSize, uint32(firstPool)
		if slot == 0 || slot == m.slots-1 {
			pool++
		}
		b.node(fmt.Sprintf("/device@%x/", address), "compatible", text("virtio,mmio"), "dma-coherent", "", "memory-region", cells(pool),
			"reg", ranges(address, abi.GuestDeviceSize), "interrupts", cells(0, abi.GuestFirstInterrupt+slot, 1))
	}
	return b
}
