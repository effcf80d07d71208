//go:build e2e && full

package guests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"skerry.io/skerry/runtime-shim/abi"
	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

const (
	inGuest   = "run-guest -cores 1 -bridge -xemem -stdin"
	inEnclave = "enclave -stdin -blocks 1"
	onLinux   = "enclave -stdin -linux"
)

// start returns a peer that is ready. Those of the small node are in one group, because they share a cgroup.
func start(t *testing.T, n *h.Node, name, runner string) *peer.Peer {
	host := &peer.Host{Name: name, Dialogue: n.Converse(strings.Fields("exec -- " + runner + " " + peer.Program)...)}
	t.Cleanup(func() { host.Stop(t) })
	root := host.Root(t)
	// Two that start at once would choose the same core.
	root.Do("getpid")
	return root
}

// sharingNode must have nothing shared, and no complaint, when the test ends.
func sharingNode(t *testing.T) *h.Node {
	n := h.UpGuestNode(t)
	peer.ReportFailure(t, n)
	t.Cleanup(func() {
		peer.AwaitNothingShared(t, n)
		n.AwaitIdlePool()
		h.Equal(t, "the kernel's complaints", peer.KernelComplaints(n), nil)
	})
	return n
}

func TestXEMEMSharesWithAGuestInEveryDirection(t *testing.T) {
	n := sharingNode(t)
	guest := start(t, n, "guest", inGuest)
	bothWays := func(other *peer.Peer) {
		for _, pair := range [][2]*peer.Peer{{other, guest}, {guest, other}} {
			peer.ExpectSharing(pair[0], pair[1])
			peer.ExpectOverlapsToHold(pair[0], pair[1])
		}
	}
	bothWays(guest.Fork())
	for i, runner := range []string{onLinux, inEnclave, inGuest} {
		other := start(t, n, fmt.Sprint("other", i), runner)
		bothWays(other)
		other.Host.Stop(t)
		h.Eventually(t, func() error {
			if pool := n.Status().Pool; pool.Cores.Free != 1 {
				return fmt.Errorf("the pool is %+v", pool)
			}
			return nil
		})
	}
}

// The ids of tests/programs/guest/bridge.c
const nodesSegment, guestsSegment = 1, 2

// misbehave exports a page that holds word, and starts a guest that commits a deed.
func misbehave(t *testing.T, n *h.Node, deed string) (exporter *peer.Peer, source uint64, guest *h.Process) {
	exporter = start(t, n, "linux", onLinux).Fork()
	source = exporter.Map(peer.Page)
	exporter.Do("poke", source, word)
	exporter.Do("make-ext", source, peer.Page, peer.ByMode, 0o666, abi.XememMemory|abi.XememRequest, nodesSegment)
	return exporter, source, n.Exec("sh", "-c", "exec run-guest -log -bridge -cores 1 busybox insmod /bin/misdeed.ko 2>&1 deed="+deed)
}

const word, borrowed = 0x5eed, "misdeed: borrowed 0x5eed"

func TestGuestThatOverstepsItsBridgeEndsAndChangesNothing(t *testing.T) {
	for deed, signs := range map[string][]string{
		"bad-mailbox":         {"misused its bridge"},
		"write-read-only":     {borrowed, "outside its memory"},
		"write-after-closing": {borrowed, "outside its memory"},
	} {
		t.Run(deed, func(t *testing.T) {
			exporter, source, guest := misbehave(t, sharingNode(t), deed)
			h.Contains(t, guest.Wait().Stdout, signs...)
			exporter.Sees(source, word)
		})
	}
}

func TestGuestThatKeepsAWindowEndsAndDelaysOnlyItsExporter(t *testing.T) {
	n := sharingNode(t)
	exporter, _, guest := misbehave(t, n, "never-answer")
	one, other := exporter.Fork(), exporter.Fork()
	guest.Await(borrowed)
	began := time.Now()
	exporter.Begin("remove", nodesSegment)
	time.Sleep(time.Second)
	peer.ExpectSharing(one, other)
	h.Equal(t, "others shared while the exporter waited", time.Since(began) < abi.BridgePromptSeconds*time.Second, true)
	h.Equal(t, "the removal", exporter.Collect().Outcome, peer.OK)
	h.Contains(t, guest.Wait().Stdout, "kept the node's XEMEM waiting")
}

func TestGuestCanLendOnlyItsOwnMemory(t *testing.T) {
	const pages = 9
	n := sharingNode(t)
	importer, _, guest := misbehave(t, n, "lend-lies")
	guest.Await("exported with error 0")
	view := importer.Import(guestsSegment, pages*peer.Page)
	importer.Peek(view)
	for page := uint64(1); page < pages; page++ {
		importer.Expect("SIGBUS", "peek", view+page*peer.Page)
	}
	n.Sh(`killall run-guest`)
	guest.Wait()
	n.AwaitIdlePool()
	importer.Expect("SIGBUS", "peek", view)
}

func TestRandomCallsOfAGuestLeaveTheNodeSound(t *testing.T) {
	exporter, source, guest := misbehave(t, sharingNode(t), "call-at-random")
	guest.Output()
	exporter.Sees(source, word)
	peer.ExpectSharing(exporter, exporter.Fork())
}
