//go:build e2e

package kernels

import (
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// Processes of the small node are in one group, because they share a cgroup.
func TestXEMEMSharesInEveryDirection(t *testing.T) {
	n := node(t)
	peer.ReportFailure(t, n)
	start := func(name, flags string) *peer.Peer {
		host := &peer.Host{Name: name, Dialogue: n.Converse(strings.Fields("exec -- enclave -stdin " + flags + " " + peer.Program)...)}
		t.Cleanup(func() { host.Stop(t) })
		root := host.Root(t)
		// Two enclaves that start at once would choose the same core.
		root.Do("getpid")
		return root
	}
	linux, first := start("linux", "-linux"), start("first", "-blocks 1")
	// This comes before the second enclave takes over the socket at which proxies ask for their place.
	sibling := first.Fork()
	sibling.Do("getpid")
	second := start("second", "-blocks 1")
	for _, pair := range [][2]*peer.Peer{{linux, linux.Fork()}, {first, linux}, {linux, second}, {first, second}, {first, sibling}} {
		peer.ExpectSharing(pair[0], pair[1])
		peer.ExpectOverlapsToHold(pair[0], pair[1])
	}
	peer.AwaitNothingShared(t, n)
	h.Equal(t, "the kernel's complaints", peer.KernelComplaints(n), nil)
}
