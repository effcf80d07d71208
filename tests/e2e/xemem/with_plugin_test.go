//go:build e2e && full

package xemem

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// This has a node of its own, because the plugin would slow the copy that another test times.
func TestAttachingIntoAnEnclaveCostsByTheExtent(t *testing.T) {
	marks := h.NewMarks(t)
	s := newStage(t, marks.Flags()...)
	s.Spoil()
	exporter, importer := s.spawn(enclaveA), s.spawn(enclaveB)
	// Attaching is lazy, so each large page is touched as well. Every CPU counts, and Linux's ticks only add.
	instructions := func(size uint64) uint64 {
		share := exporter.Export(size)
		access := importer.Get(share.Segment, peer.ReadWrite)
		return least(15, func() (sum uint64) {
			importer.Do("mark-attach", access, size, large)
			counts := marks.Between(t)
			t.Logf("%d MiB: instructions of each CPU: %v", size/h.MiB, counts)
			for _, count := range counts {
				sum += count
			}
			return sum
		})
	}
	many, few := instructions(great), instructions(large)
	t.Logf("512 MiB take %d instructions, and 2 MiB take %d: %.1f times as many", many, few, float64(many)/float64(few))
	if few == 0 || many > 4*few {
		t.Error("want at most 4 times")
	}
	if err := peer.KernelComplaints(s.Node); err != nil {
		t.Error(err)
	}
}
