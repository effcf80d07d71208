//go:build e2e && full

package secure

import (
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// runUnderHostileVMM has the co-kernel do one of the deeds in hypervisor/vmm/src/arch/aarch64/misdeeds.rs.
func runUnderHostileVMM(t *testing.T, deed string, c h.Container) (r h.Result, log string) {
	t.Helper()
	n := node(t)
	n.Substitute("cokernel.img", "cokernel-faults.img", "VMM's misdeed: -", "VMM's misdeed: "+deed)
	n.Undo(`rm /tmp/id`)
	r = n.Run(h.Hafnium, c.With("--cpus 2 --memory 256m --cidfile /tmp/id"))
	n.AwaitIdlePool()
	return r, n.Sh(`skerry log "$(cat /tmp/id)"`)
}

func TestACoKernelThatTouchesItsGuestIsStopped(t *testing.T) {
	for what, deed := range map[string]string{
		"reading memory": "r", "writing memory": "w", "vector registers": "v", "debug registers": "d", "performance counters": "c",
	} {
		t.Run(what, func(t *testing.T) {
			r, log := runUnderHostileVMM(t, deed, h.Probe("spin"))
			h.Refused(t, r, "the monitor")
			if strings.Contains(log, "it has worked") {
				t.Errorf("the co-kernel's log:\n%s", log)
			}
		})
	}
}

// At every exit, the VMM looks at the system registers, overwrites them, and asks for an exception in the guest.
func TestTheSchedulerNeitherSeesNorChangesRegisters(t *testing.T) {
	r, log := runUnderHostileVMM(t, "s", h.Program("stream", "400000", "3"))
	h.Equal(t, "STREAM's check", r.Stdout, "2 threads, 400000 elements, 0 wrong\n")
	// A remap, a donation and a launch are denied, a running vCPU is busy, and an idle one is denied.
	h.Contains(t, log, "the monitor has answered [-3, -3, -3, -4, -3]")
}
