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

func TestEachEnclaveHasItsOwnStage2AndVMID(t *testing.T) {
	n := node(t)
	n.AwaitIdlePool()
	for range 2 {
		enclave := run(n, "-blocks 1 probe signals")
		enclave.Await("ready")
		defer stop(enclave)
	}
	cpus := append(n.Status().Pool.CPUs, 0)
	vmids, tables := map[uint64]bool{}, map[uint64]bool{}
	for i, value := range n.SystemRegister("VTTBR_EL2", cpus...) {
		vmid, table := value>>48, value&(1<<48-1)
		t.Logf("CPU %d has VMID %d and its stage 2 at %#x", cpus[i], vmid, table)
		vmids[vmid], tables[table] = true, true
	}
	h.Equal(t, "distinct VMIDs and tables of two enclaves and Linux", []int{len(vmids), len(tables)}, []int{3, 3})
	for _, control := range n.SystemRegister("HCR_EL2", cpus...) {
		h.Equal(t, "HCR_EL2.VM, which turns stage 2 on", control&1, 1)
	}
}

func TestWriteOutsideTheGrantIsStoppedAndReported(t *testing.T) {
	n := node(t)
	n.AwaitIdlePool()
	bystander := run(n, "-blocks 1 probe hold 100")
	bystander.Await("ready")
	trespasser := provoke(n, h.WriteOutsideGrant).Wait()
	t.Log(trespasser.Stderr)
	h.Refused(t, trespasser, "the enclave crashed: the monitor stopped", "wrote to", "outside its grant")
	// The program has the proxy's process id, and checks its memory when it is asked to end.
	n.Sh(`kill $(cat "/proc/$(pidof enclave)"/task/*/children)`)
	h.Equal(t, "the bystander's output", bystander.Output(), "ready\nintact\n")
	expectUsablePool(t, n)
}

func TestCrashedCoKernelIsReportedAndItsCoresReturn(t *testing.T) {
	n := node(t)
	for _, fault := range []string{h.Panic, h.KernelPageFault} {
		// The enclave is named after the process that makes it.
		r := n.Exec("sh", "-c", "echo run-$$; exec enclave "+provoking(fault)).Wait()
		h.Refused(t, r, "the enclave crashed: ")
		name, _, _ := strings.Cut(r.Stdout, "\n")
		h.HasBacktrace(t, n.Exec("skerry", "log", name).Output())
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

// expectRecall wants a spinning core back within a second, and able to run the next program.
func expectRecall(t *testing.T, n *h.Node) {
	t.Helper()
	n.AwaitIdlePool()
	r := hang(t, n)
	_, text, _ := strings.Cut(r.Stderr, "released in ")
	took, err := time.ParseDuration(strings.TrimSpace(text))
	t.Logf("the recall took %s", took)
	if err != nil || took > time.Second {
		t.Errorf("want a recall within 1 s, got %v", r)
	}
	expectUsablePool(t, n)
}

func TestMonitorBootsLinuxAtEL1AndRecallsASpinningCore(t *testing.T) {
	for _, boot := range []struct {
		name     string
		flags    []string
		firmware string
	}{
		{"direct", nil, "devicetree/base/cpus"},
		{"uefi", []string{"--firmware", "uefi"}, "devicetree/base/cpus efi"},
		{"uefi-acpi", []string{"--firmware", "uefi-acpi"}, "acpi/tables/APIC efi"},
	} {
		t.Run(boot.name, func(t *testing.T) {
			n := node(t, boot.flags...)
			found := n.Sh(`cd /sys/firmware; echo $(ls -d acpi/tables/APIC devicetree/base/cpus efi 2>/dev/null)`)
			h.Equal(t, "what Linux got from the firmware", found, boot.firmware)
			h.Contains(t, n.Sh(`dmesg | grep 'started at'`), "All CPU(s) started at EL1")
			expectRecall(t, n)
		})
	}
}

func TestWithoutTheMonitorAHungCoreIsLostWithAReason(t *testing.T) {
	n := node(t, "--no-monitor")
	n.Spoil()
	h.Contains(t, n.Sh(`dmesg | grep 'started at'`), "All CPU(s) started at EL2")
	expectUsablePool(t, n)
	h.Refused(t, provoke(n, h.Panic).Wait(), "the enclave crashed: ")
	n.AwaitIdlePool()

	hang(t, n)
	pool := n.Status().Pool
	if len(pool.LostCores) != 1 || pool.LostCores[0].Reason == "" || pool.Cores.Free != 1 {
		t.Fatalf("want one free core and one lost for a reason, got %+v", pool)
	}
	t.Log(pool.LostCores[0].Reason)
	h.Contains(t, n.Exec("skerry", "status").Output(), pool.LostCores[0].Reason)
	h.Equal(t, "the other core", h.Decode[h.Grant](t, run(n, "probe grant").Output()).Is(1, 2*h.Block), nil)
}
