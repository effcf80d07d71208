package dev

import (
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
	// interruptMarks are what QEMU's log says once for each interrupt taken.
	interruptMarks []string
}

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
		interruptMarks: []string{"Servicing hardware INT", ": v=02 "},
	},
}

func lookUpArchitecture(name string) (architecture, error) {
	arch, ok := architectures[name]
	if !ok {
		return arch, fmt.Errorf("this version of Skerry has no %s node; use --arch %s",
			name, strings.Join(slices.Sorted(maps.Keys(architectures)), " or "))
	}
	return arch, nil
}
