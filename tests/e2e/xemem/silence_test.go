//go:build e2e

package xemem

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

const great = 512 * h.MiB

// least is the sample that the machine disturbed least.
func least(tries int, sample func() uint64) uint64 {
	best := uint64(math.MaxUint64)
	for range tries {
		best = min(best, sample())
	}
	return best
}

func TestAttachingIsFasterThanCopying(t *testing.T) {
	each(t, directions[:4], func(s stage, d direction) {
		exporter, importer := s.spawn(d.from), s.spawn(d.to)
		share := exporter.Export(great)
		access := importer.Get(share.Segment, peer.ReadWrite)
		attaching := least(4, func() uint64 { return importer.Do("time-attach", access, great, page, 1) })

		view, private := importer.Join(share).View, importer.MapLarge(great)
		importer.Fill(private, great, 0)
		copying := least(2, func() uint64 { return importer.Do("time-copy", private, view, great) })
		importer.Check(private, great, share.Seed)

		ratio, want := float64(copying)/float64(attaching), map[h.Runtime]float64{h.Runc: 4, h.Kitten: 5}[importer.Host.Runtime]
		s.t.Logf("attaching and touching takes %s, and copying %s: %.1f times as long", time.Duration(attaching), time.Duration(copying), ratio)
		if ratio < want {
			s.t.Errorf("want at least %g times", want)
		}
	})
}

func TestExportersCoreTakesNoInterruptWhileOthersAttach(t *testing.T) {
	s := newStage(t)
	exporter, importers := s.spawn(enclaveA), []*peer.Peer{s.spawn(linuxB), s.spawn(enclaveB)}
	shares := []peer.Share{exporter.Export(3 * page), exporter.Export(32 * h.MiB)}
	control := exporter.Map(page)
	exporter.Do("poke", control, 0)
	segment := exporter.Make(control, page)
	stop := importers[0].Import(segment, page)

	owner, enclaves := peer.List(t, s.Node).Segment(t, segment).Owner, s.Status().Enclaves
	cpu := enclaves[slices.IndexFunc(enclaves, func(e h.Enclave) bool { return e.ID == owner.Enclave })].Cores[0]
	exporter.Begin("spin", control)
	h.Within(t, peer.Patience, func() error {
		if importers[0].Peek(stop+8) == 0 {
			return errors.New("the exporter does not spin")
		}
		return nil
	})
	// The container's first process shares the core until it is back in its read.
	time.Sleep(500 * time.Millisecond)

	counting, rounds := s.Dev("interrupts", "--json", "--seconds", "4"), 0
	for ; !counting.Ended(); rounds++ {
		for _, importer := range importers {
			for _, share := range shares {
				share = importer.Join(share)
				importer.Do("poke", share.View, share.Seed)
				importer.Do("detach", share.View)
				importer.Do("release", share.Access)
			}
		}
	}
	counts := h.Decode[[]int](t, counting.Output())
	importers[0].Do("poke", stop, 1)
	exporter.Collect()
	t.Logf("interrupts of each CPU in %d rounds: %v", rounds, counts)
	h.Equal(t, "a whole round fell within the count", rounds > 2, true)
	h.Equal(t, "Linux's boot CPU, the control, took interrupts", counts[0] > 0, true)
	h.Equal(t, "interrupts of the exporter's core", counts[cpu], 0)
}
