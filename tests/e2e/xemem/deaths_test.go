//go:build e2e && full

package xemem

import (
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// restOfPool is what enclaveA leaves, so each such enclave has the very memory of the one before.
const restOfPool = "--memory 1280m "

// expectNoNextTenant ends an exporter's enclave, and lets another fill the same memory.
func expectNoNextTenant(s stage, flags string, end func(*peer.Host)) {
	doomed := s.visitor("doomed", h.Class(), restOfPool+flags+" "+peer.InGroup(group))
	exported := doomed.Root(s.t).Export(2*large + page)
	shares := map[*peer.Peer]peer.Share{}
	for _, where := range []place{linuxB, enclaveA} {
		importer := s.spawn(where)
		shares[importer] = importer.Join(exported)
		importer.Fill(shares[importer].View, exported.Size, exported.Seed)
	}
	expectWithdrawn := func() {
		for importer, share := range shares {
			for offset := uint64(0); offset < share.Size; offset += large {
				importer.Expect("SIGBUS", "peek", share.View+offset)
				importer.Expect("SIGBUS", "poke", share.View+offset, 1)
			}
		}
	}
	end(doomed)
	doomed.Stop(s.t)
	expectWithdrawn()

	// A guest's own kernel needs some of the memory.
	size := map[h.Runtime]uint64{h.Kitten: 1200 * h.MiB, h.Palacios: 1100 * h.MiB}[h.Class()]
	tenant := s.visitor("tenant", h.Class(), restOfPool+peer.InGroup(group)).Root(s.t)
	memory := tenant.MapLarge(size)
	tenant.Fill(memory, size, 5)
	expectWithdrawn()
	tenant.Check(memory, size, 5)
	for importer, share := range shares {
		importer.Do("detach", share.View)
		importer.Do("release", share.Access)
	}
}

func TestImportersNeverSeeTheNextTenantOfAKilledEnclave(t *testing.T) {
	s := newStage(t)
	expectNoNextTenant(s, "", func(host *peer.Host) { s.Exec("nerdctl", "kill", host.Container).Output() })
}

func TestMutuallyAttachedProcessesDieInAnyOrder(t *testing.T) {
	inEachDirection(t, func(s stage, one, other *peer.Peer) {
		for _, busy := range []bool{false, true} {
			for _, order := range [][2]*peer.Peer{{one, other}, {other, one}} {
				first, second := order[0].Fork(), order[1].Fork()
				firsts, seconds := first.Join(second.Export(large+page)), second.Join(first.Export(large+page))
				if busy {
					first.Begin("time-attach", firsts.Access, firsts.Size, page, 1<<40)
					second.Begin("time-attach", seconds.Access, seconds.Size, page, 1<<40)
					time.Sleep(50 * time.Millisecond)
				}
				first.Kill()
				if !busy {
					second.Expect("SIGBUS", "peek", seconds.View)
					second.Check(firsts.Source, firsts.Size, firsts.Seed)
				}
				second.Kill()
			}
		}
		peer.AwaitNothingShared(s.t, s.Node)
	})
}
