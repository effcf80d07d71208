//go:build e2e

package xemem

import (
	"errors"
	"slices"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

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
