//go:build e2e

package containers

import (
	"slices"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestPalaciosRunsAnImageInAGuestOnTwoCores(t *testing.T) {
	n := node(t)
	const script = `probe grant; cat /proc/sys/kernel/random/boot_id; probe relay 3 | tail -n 1 >&2; cat; exec probe signals`
	container := h.Program("sh", "-ec", script).With("--cpus 2 --memory 256m --cap-add IPC_LOCK")
	container.Stdin = "from the input\n"
	c := n.StartReady(h.Palacios, container)

	enclave := n.OnlyEnclave()
	h.Equal(t, "class", enclave.Class, "palacios")
	h.Equal(t, "memory", enclave.MemoryBytes, 2*h.Block)
	h.Equal(t, "Linux's and the guest's CPUs", slices.Sorted(slices.Values(slices.Concat(n.OnlineCPUs(), enclave.Cores))), []int{0, 1, 2, 3})
	if enclave.Exits["timer"] == 0 || enclave.Exits["device"] == 0 {
		t.Errorf("the exits are not counted: %v", enclave.Exits)
	}
	h.Equal(t, "signs of KVM", n.Sh(`grep ^kvm /proc/modules || ls /dev/kvm 2>/dev/null || true`), "")

	r := n.Stop(c, "TERM")
	h.Equal(t, "exit code", r.Code, 7)
	h.Contains(t, r.Stderr, `"rounds": 3,`)
	lines := strings.SplitN(r.Stdout, "\n", 3)
	grant := h.Decode[h.Grant](t, lines[0])
	h.Equal(t, "grant", grant.IsGuest(2, 2*h.Block), nil)
	h.Contains(t, grant.Kernel, "SMP")
	h.Equal(t, "it runs under the node's kernel", lines[1] == n.Sh(`cat /proc/sys/kernel/random/boot_id`), false)
	h.Equal(t, "the rest of the output", lines[2], "from the input\nready\nsignal 15\n")
	n.AwaitIdlePool()
}

func TestSecureVMsAreRefusedWithoutTheMonitor(t *testing.T) {
	flags, cause := []string{"--no-kubernetes"}, "the hafnium class does not run on x86-64"
	if h.Arch() == "arm64" {
		flags, cause = append(flags, "--no-monitor"), "the hafnium class needs the monitor"
	}
	n := h.Up(t, flags...)
	h.Refused(t, n.Run(h.Hafnium, h.Probe("grant")), cause)
	n.AwaitIdlePool()
}
