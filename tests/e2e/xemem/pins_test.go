//go:build e2e

package xemem

import (
	"fmt"
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

var fromLinux = []direction{directions[0], directions[2]}

// charged returns the memory of a process's cgroup.
func (s stage) charged(holder peer.Holder) int64 {
	return s.Number(`cat "/sys/fs/cgroup$(sed -n 's/^0:://p' "/proc/$1/cgroup")/memory.current"`, fmt.Sprint(holder.PID))
}

func TestPinnedPagesAreChargedToTheExporter(t *testing.T) {
	each(t, fromLinux, func(s stage, d direction) {
		const size, slack = 64 * h.MiB, 8 * h.MiB
		exporter, importer := s.spawn(d.from), s.spawn(d.to)
		id := exporter.Make(exporter.MapLarge(size), size)
		view := importer.Import(id, size)
		segment := peer.List(s.t, s.Node).Segment(s.t, id)
		owner, holder := segment.Owner, segment.Attachments[0].Holder
		ownerBefore, holderBefore := s.charged(owner), s.charged(holder)

		// It is the importer that makes Linux allocate these pages.
		importer.Fill(view, size, 1)
		if owners, holders := s.charged(owner)-ownerBefore, s.charged(holder)-holderBefore; owners < size-slack || holders > slack {
			s.t.Errorf("%d bytes cost the exporter's cgroup %d, and the importer's %d", size, owners, holders)
		}
		listing := peer.List(s.t, s.Node)
		if len(listing.Pins) != 1 {
			s.t.Fatalf("want the pins of one container, got %+v", listing)
		}
		h.Equal(s.t, "the pins' container", listing.Pins[0].Container, owner.Container)
		h.Equal(s.t, "its pins, and the node's", [2]uint64{listing.Pins[0].Bytes, listing.PinnedBytes}, [2]uint64{size, size})

		importer.Do("detach", view)
		h.Within(s.t, peer.Patience, func() error {
			if pinned := peer.List(s.t, s.Node).PinnedBytes; pinned != 0 {
				return fmt.Errorf("%d bytes are still pinned", pinned)
			}
			return nil
		})
	})
}

func TestProgramsGoOnWorkingBeyondThePinLimit(t *testing.T) {
	each(t, fromLinux, func(s stage, d direction) {
		const parameter, limit = "/sys/module/xemem/parameters/pinned_mib", 16 * h.MiB
		s.Undo(`echo "$2" >"$1"`, parameter, s.Sh(`cat "$1"; echo "$2" >"$1"`, parameter, fmt.Sprint(limit/h.MiB)))
		exporter, importer := s.spawn(d.from), s.spawn(d.to)
		share := importer.Join(exporter.Export(4 * limit))
		importer.Fill(share.View, share.Size, 9)
		exporter.Check(share.Source, share.Size, 9)
		peer.ExpectLive(exporter, importer, share.Source, share.View)
		h.Within(s.t, peer.Patience, func() error {
			importer.Peek(share.View)
			if l := peer.List(s.t, s.Node); len(l.Pins) != 1 || l.Pins[0].LimitBytes != limit || l.PinnedBytes > limit {
				return fmt.Errorf("want one container's pins, within %d bytes: %+v", limit, l)
			}
			return nil
		})
	})
}
