package dev

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// The build's outputs that a node boots from.
const (
	kernelImage = "kernel/vmlinuz"
	// monitorImage is the monitor with Linux appended.
	monitorImage = "monitor.img"
	rootImage    = "node.img"
)

// restingLog is what QEMU logs while nobody counts interrupts. With "tid", each
// of its threads has a file of its own.
const restingLog = "guest_errors,tid"

func (n node) hasMonitor() bool { return n.arch().monitor && !n.cluster.Spec.NoMonitor }

func (n node) bootImage() string {
	if n.hasMonitor() {
		return monitorImage
	}
	return kernelImage
}

func (n node) rootImage() string { return cmp.Or(n.cluster.Spec.RootImage, n.built(rootImage)) }

// qemuArgs is the command line of a node's emulator. It runs in the node's
// folder, so that only two paths need QEMU's quoting.
func (n node) qemuArgs() []string {
	s := n.cluster.Spec
	arch := n.arch()
	cpu := arch.cpu
	if s.SMT {
		cpu = arch.smtCPU
	}
	machine, virtio := arch.machine, ""
	if n.hasMonitor() {
		// Without iommu_platform, QEMU's virtio devices bypass the IOMMU.
		machine, virtio = machine+","+arch.iommu, ",disable-legacy=on,iommu_platform=on"
	}
	args := []string{
		arch.qemu, "-name", n.name(), "-nodefaults", "-display", "none",
		// A reset is a crash: end the node and keep its console log.
		"-no-reboot",
		"-machine", machine, "-accel", "tcg,thread=multi", "-cpu", cmp.Or(s.CPUModel, cpu),
		"-smp", fmt.Sprintf("%d,sockets=%d,cores=%d,threads=%d", s.CPUs, s.NUMANodes, s.cores()/s.NUMANodes, s.threadsPerCore()),
		"-m", fmt.Sprintf("%dM", s.Memory>>20),
		"-kernel", n.built(n.bootImage()),
		"-append", strings.TrimSpace("root=/dev/vda ro rootfstype=squashfs loglevel=5 nokaslr " + arch.kernelArgs + " " + s.KernelArgs),
		"-drive", "if=none,id=root,format=raw,readonly=on,file=" + strings.ReplaceAll(n.rootImage(), ",", ",,"),
		"-device", "virtio-blk-pci,drive=root,num-queues=1" + virtio,
		"-drive", "if=none,id=state,format=raw,cache=unsafe,file=" + stateDisk,
		"-device", "virtio-blk-pci,drive=state,num-queues=1" + virtio,
		"-netdev", "tap,id=net,script=no,downscript=no,ifname=" + n.tap(),
		"-device", fmt.Sprintf("virtio-net-pci,netdev=net,romfile=,mac=52:54:00:77:00:%02x", n.number) + virtio,
		"-device", "virtio-rng-pci" + virtio,
		"-chardev", "socket,id=console,server=on,wait=off,path=" + consoleSocket + ",logfile=" + consoleLog,
		"-serial", "chardev:console",
		"-qmp", "unix:" + qmpSocket + ",server=on,wait=off",
		"-gdb", "unix:" + gdbSocket + ",server=on,wait=off",
		"-d", restingLog, "-D", "log-%d",
	}
	if n.hasMonitor() {
		args = append(args, "-fw_cfg", "name=opt/skerry/platform-key,file="+platformKey)
	}
	for _, device := range s.QEMUDevices {
		args = append(args, "-device", device)
	}
	if s.QEMUPlugin != "" {
		args = append(args, "-plugin", s.QEMUPlugin)
	}
	return slices.Concat(args, arch.firmware[s.Firmware], s.numaArgs())
}

// numaArgs makes each socket a NUMA node with an equal share of the memory.
func (s *spec) numaArgs() []string {
	if s.NUMANodes == 1 {
		return nil
	}
	var args []string
	cpus := s.CPUs / s.NUMANodes
	for i := range s.NUMANodes {
		args = append(args,
			"-object", fmt.Sprintf("memory-backend-ram,id=memory%d,size=%d", i, int64(s.Memory)/int64(s.NUMANodes)),
			"-numa", fmt.Sprintf("node,nodeid=%d,memdev=memory%d,cpus=%d-%d", i, i, i*cpus, (i+1)*cpus-1))
	}
	return args
}
