//go:build e2e

package xemem

import (
	"testing"

	"skerry.io/skerry/runtime-shim/abi"
	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

func TestModeBitsApplyWithinAGroup(t *testing.T) {
	onEachKernel(t, func(s stage, exporter *peer.Peer) {
		byShift := []struct {
			*peer.Peer
			shift int
		}{{s.spawn(linuxA), 6}, {s.spawn(enclaveA), 6}, {s.spawn(enclaveB), 3}, {s.spawn(linuxB), 0}}
		for _, mode := range []int{0o640, 0o064, 0o406} {
			segment := exporter.Do("make", 0, page, peer.ByMode, mode)
			for _, p := range byShift {
				for flags, needed := range map[int]int{peer.ReadOnly: 4, peer.ReadWrite: 6} {
					outcome := "EACCES"
					if mode>>p.shift&needed == needed {
						outcome = peer.OK
					}
					p.Expect(outcome, "get", segment, flags, peer.ByMode, 0)
				}
			}
		}
	})
}

func TestAnotherGroupIsRefusedEvenWithTheRightID(t *testing.T) {
	each(t, runtimes(), func(s stage, runtime h.Runtime) {
		const wellKnown, name = 7, "secret"
		stranger := s.visitor("stranger", runtime, "--user 1000:1000 "+peer.InGroup("others")).Root(s.t)
		for _, where := range []place{linuxA, enclaveA} {
			owner := s.spawn(where)
			named := owner.Do("make-named", owner.Map(page), page, name)
			owner.Do("make-ext", 0, page, peer.ByMode, 0o666, abi.XememMemory|abi.XememRequest, wellKnown)
			access := owner.Get(named, peer.ReadWrite)

			for _, segment := range []uint64{named, wellKnown} {
				stranger.Expect("ENOENT", "get", segment, peer.ReadOnly, peer.ByMode, 0)
				stranger.Expect("ENOENT", "remove", segment)
			}
			expectFailure(s, stranger, "attach", access, 0, page, 0)
			stranger.Expect("ENOENT", "lookup", name)
			h.Equal(s.t, "segments that the stranger lists", stranger.Do("list", 8), 0)

			// Each group has names and well-known ids of its own.
			namesake := stranger.Do("make-named", 0, page, name)
			stranger.Do("make-ext", 0, page, peer.ByMode, 0o666, abi.XememMemory|abi.XememRequest, wellKnown)
			h.Equal(s.t, "the owner's lookup", owner.Do("lookup", name), named)
			owner.Expect("ENOENT", "get", namesake, peer.ReadOnly, peer.ByMode, 0)
			stranger.Do("remove", namesake)
			stranger.Do("remove", wellKnown)
			owner.Get(wellKnown, peer.ReadOnly)
			owner.Exit()
		}
	})
}
