//go:build e2e

package kernels

import (
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// expectOverlapsToHold sees one large page whole before its part, and another the other way round.
// The monitor maps each in the size that came first, and stops an enclave that loses a page too soon.
func expectOverlapsToHold(exporter, importer *peer.Peer) {
	const large, page = peer.LargePage, peer.Page
	share := exporter.Export(2 * large)
	access := importer.Get(share.Segment, peer.ReadWrite)
	view := func(offset, size uint64) uint64 {
		address := importer.Do("attach", access, offset, size, 0)
		peer.ExpectLive(exporter, importer, share.Source+offset, address)
		return address
	}
	firstWhole, firstPart := view(0, large), view(page, page)
	secondPart, secondWhole := view(large+page, page), view(large, large)
	importer.Do("detach", firstWhole)
	importer.Do("detach", secondPart)
	peer.ExpectLive(exporter, importer, share.Source+page, firstPart)
	peer.ExpectLive(exporter, importer, share.Source+large+page, secondWhole+page)

	exporter.Do("munmap", share.Source+large+page, page)
	importer.Expect("SIGBUS", "peek", secondWhole+page)
	peer.ExpectLive(exporter, importer, share.Source+large, secondWhole)
	exporter.Do("remove", share.Segment)
	importer.Expect("SIGBUS", "peek", firstPart)
	importer.Do("release", access)
}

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
		expectOverlapsToHold(pair[0], pair[1])
	}
	peer.AwaitNothingShared(t, n)
	h.Equal(t, "the kernel's complaints", peer.KernelComplaints(n), nil)
}
