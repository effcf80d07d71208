//go:build e2e && full

package xemem

import (
	"math"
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
