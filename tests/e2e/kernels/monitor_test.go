//go:build e2e

package kernels

import (
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

func TestBusyEnclaveCoreTakesNoInterruptAndNoTrap(t *testing.T) {
	n := node(t)
	const linuxCPU = 1
	control, spinner := run(n, "-linux taskset 2 probe spin"), run(n, "probe spin")
	control.Await("ready")
	spinner.Await("ready")
	core := n.OnlyEnclave().Cores[0]
	counts := h.Decode[struct{ Interrupts, Traps []int }](t, n.Dev("interrupts", "--json", "--traps", "--seconds", "10").Output())
	t.Logf("in 10 s, by CPU: %+v", counts)
	h.Equal(t, "interrupts and traps on the enclave's core", []int{counts.Interrupts[core], counts.Traps[core]}, []int{0, 0})
	if counts.Interrupts[linuxCPU] < 500 {
		t.Errorf("the control, a busy Linux core, took only %d interrupts", counts.Interrupts[linuxCPU])
	}
	stop(control)
	stop(spinner)
}

func TestWriteOutsideTheGrantIsStoppedAndReported(t *testing.T) {
	n := node(t)
	n.AwaitIdlePool()
	bystander := run(n, "-blocks 1 probe hold 100")
	bystander.Await("ready")
	h.Refused(t, provoke(n, h.WriteOutsideGrant).Wait(), "the enclave crashed: ", "monitor")
	// The program has the proxy's process id, and checks its memory when it is asked to end.
	n.Sh(`kill "$(pgrep -P "$(pidof enclave)")"`)
	h.Equal(t, "the bystander's output", bystander.Output(), "ready\nintact\n")
	expectUsablePool(t, n)
}

func TestCrashedCoKernelIsReportedAndItsCoresReturn(t *testing.T) {
	n := node(t)
	for _, fault := range []string{h.Panic, h.KernelPageFault} {
		h.Refused(t, provoke(n, fault).Wait(), "the enclave crashed: ")
	}
	expectUsablePool(t, n)
}

// hang makes a core spin with interrupts masked, and then ends its enclave.
func hang(t *testing.T, n *h.Node) h.Result {
	t.Helper()
	hung := provoke(n, h.Hang)
	time.Sleep(500 * time.Millisecond)
	h.Equal(t, "the hung program has ended", hung.Ended(), false)
	return stop(hung)
}

func TestSpinningCoreIsRecalledWithinASecondAndReused(t *testing.T) {
	n := node(t)
	r := hang(t, n)
	_, text, _ := strings.Cut(r.Stderr, "released in ")
	took, err := time.ParseDuration(strings.TrimSpace(text))
	t.Logf("the recall took %s", took)
	if err != nil || took > time.Second {
		t.Errorf("want a recall within 1 s, got %v", r)
	}
	expectUsablePool(t, n)
}

// The other tests boot directly, with a device tree.
func TestMonitorBootsLinuxFromUEFI(t *testing.T) {
	for firmware, tables := range map[string]string{"uefi": "devicetree/base/cpus", "uefi-acpi": "acpi/tables/APIC"} {
		t.Run(firmware, func(t *testing.T) {
			n := node(t, "--firmware", firmware)
			n.Sh(`ls /sys/firmware/efi "/sys/firmware/$1"; dmesg | grep 'started at EL1'`, tables)
			hang(t, n)
			expectUsablePool(t, n)
		})
	}
}

func TestWithoutTheMonitorAHungCoreIsLostWithAReason(t *testing.T) {
	n := node(t, "--no-monitor")
	n.Spoil()
	expectUsablePool(t, n)
	h.Refused(t, provoke(n, h.Panic).Wait(), "the enclave crashed: ")
	n.AwaitIdlePool()

	hang(t, n)
	pool := n.Status().Pool
	if len(pool.LostCores) != 1 || pool.LostCores[0].Reason == "" || pool.Cores.Free != 1 {
		t.Fatalf("want one free core and one lost for a reason, got %+v", pool)
	}
	h.Contains(t, n.Exec("skerry", "status").Output(), pool.LostCores[0].Reason)
	h.Equal(t, "the other core", h.Decode[h.Grant](t, run(n, "probe grant").Output()).Is(1, 2*h.Block), nil)
}
