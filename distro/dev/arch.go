package dev

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// architecture is all that differs between the kinds of emulated node.
type architecture struct {
	qemu    string
	machine string
	// cpu is QEMU's CPU model, and smtCPU the one for cores with two threads.
	cpu, smtCPU string
	kernelArgs  string
	// firmware holds QEMU's arguments for each way to boot.
	firmware map[string][]string
	// monitor says whether nodes boot under the monitor, and iommu is the
	// machine option that such a node gets.
	monitor bool
	iommu   string
	// mayStall is set where the emulator is known to stall a boot, and none of our code runs before init.
	mayStall bool
	// What QEMU's log says once for each interrupt, and for each trap to EL2.
	interruptMarks, trapMarks []string
}

const (
	directBoot = "direct"
	arm64UEFI  = "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd"
)

var architectures = map[string]architecture{
	"amd64": {
		qemu:    "qemu-system-x86_64",
		machine: "q35,sata=off,smbus=off,i8042=off",
		cpu:     "max,vendor=AuthenticAMD,-la57",
		// TCG lacks the CPUID leaf in which an AMD processor describes its threads.
		smtCPU: "max,vendor=GenuineIntel,-la57",
		// memmap reserves the page on which enclave cores start, and
		// no_ipi_broadcast keeps Linux's IPIs off them.
		kernelArgs:     "console=ttyS0 memmap=4K$0x8000 no_ipi_broadcast=1 tsc=reliable no_timer_check",
		firmware:       map[string][]string{directBoot: nil},
		mayStall:       true,
		interruptMarks: []string{"Servicing hardware INT", ": v=02 "},
	},
	"arm64": {
		qemu:       "qemu-system-aarch64",
		machine:    "virt,virtualization=on,gic-version=3",
		cpu:        "cortex-a72",
		smtCPU:     "cortex-a72",
		kernelArgs: "console=ttyAMA0",
		firmware: map[string][]string{
			directBoot:  nil,
			"uefi":      {"-bios", arm64UEFI, "-machine", "acpi=off"},
			"uefi-acpi": {"-bios", arm64UEFI},
		},
		monitor:        true,
		iommu:          "iommu=smmuv3",
		interruptMarks: []string{"[IRQ]", "[FIQ]", "[Virtual IRQ]", "[Virtual FIQ]"},
		trapMarks:      []string{"...from EL0 to EL2", "...from EL1 to EL2"},
	},
}

func choices[V any](table map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(table)), " or ")
}

func (s *spec) checkArchitectures() error {
	if len(s.Arches) == 0 {
		return fmt.Errorf("--arch is empty; give %s", choices(architectures))
	}
	for _, name := range s.Arches {
		arch, ok := architectures[name]
		if !ok {
			return fmt.Errorf("--arch is %q; give %s", name, choices(architectures))
		}
		if _, ok := arch.firmware[s.Firmware]; !ok {
			return fmt.Errorf("--firmware is %q; for an %s node, give %s", s.Firmware, name, choices(arch.firmware))
		}
		if s.CPUModel != "" && name != s.Arches[0] {
			return errors.New("no CPU model suits two architectures; leave out --cpu-model, or give one --arch")
		}
	}
	return nil
}
