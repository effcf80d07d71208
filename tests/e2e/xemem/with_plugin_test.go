//go:build e2e && full

package xemem

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// betweenLastMarks returns what each CPU executed between the last two marks in the plugin's file.
func betweenLastMarks(t *testing.T, path string, marks int) []uint64 {
	t.Helper()
	text, err := os.ReadFile(path)
	lines := strings.Fields(string(text))
	if err != nil || len(lines) != marks {
		t.Fatalf("the plugin has seen %d marks, want %d (%v)", len(lines), marks, err)
	}
	before, counts := h.Decode[[]uint64](t, lines[marks-2]), h.Decode[[]uint64](t, lines[marks-1])
	for cpu := range counts {
		counts[cpu] -= before[cpu]
	}
	return counts
}

// This has a node of its own, because the plugin would slow the copy that another test times.
func TestAttachingIntoAnEnclaveCostsByTheExtent(t *testing.T) {
	path, marks := filepath.Join(t.TempDir(), "marks"), 0
	s := newStage(t, "--qemu-plugin", h.Built("tests/instructions.so")+",output="+path)
	s.Spoil()
	exporter, importer := s.spawn(enclaveA), s.spawn(enclaveB)
	// Attaching is lazy, so each large page is touched as well. Every CPU counts, and Linux's ticks only add.
	instructions := func(size uint64) uint64 {
		share := exporter.Export(size)
		access := importer.Get(share.Segment, peer.ReadWrite)
		return least(15, func() (sum uint64) {
			importer.Do("mark-attach", access, size, large)
			marks += 2
			counts := betweenLastMarks(t, path, marks)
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
