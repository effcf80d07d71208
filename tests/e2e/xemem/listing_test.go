//go:build e2e

package xemem

import (
	"fmt"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// containerIDs maps nerdctl's names to ids.
func (s stage) containerIDs() map[string]string {
	ids := map[string]string{}
	for line := range strings.Lines(s.Sh(`nerdctl ps --no-trunc --format '{{.Names}} {{.ID}}'`)) {
		name, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		ids[name] = id
	}
	return ids
}

func (s stage) expectHolder(got peer.Holder, want *peer.Peer, ids map[string]string) {
	s.t.Helper()
	h.Equal(s.t, "the holder's container", got.Container, ids[want.Host.Container])
	h.Equal(s.t, "the holder is in an enclave", got.Enclave != 0, want.Host.Runtime != h.Runc)
	h.Contains(s.t, s.Sh(`cat "/proc/$1/cgroup"`, fmt.Sprint(got.PID)), got.Container)
}

func TestListingShowsSegmentsOwnersAndAttachments(t *testing.T) {
	each(t, directions[1:3], func(s stage, d direction) {
		exporter, importer := s.spawn(d.from), s.spawn(d.to)
		source := exporter.MapLarge(3 * large)
		exporter.Fill(source, 3*large, 1)
		id := exporter.Do("make-mode", source, 3*large, "temperature", 0o644)
		view := importer.Do("attach", importer.Get(id, peer.ReadOnly), large, 2*large, 0)
		only := func() (peer.Segment, peer.Attachment) {
			segment := peer.List(s.t, s.Node).Segment(s.t, id)
			if len(segment.Attachments) != 1 {
				s.t.Fatalf("want one attachment, got %+v", segment)
			}
			return segment, segment.Attachments[0]
		}

		segment, attachment := only()
		h.Equal(s.t, "name, mode and size", fmt.Sprint(segment.Name, " ", segment.Mode, " ", segment.SizeBytes), fmt.Sprint("temperature 0644 ", 3*large))
		h.Contains(s.t, segment.Group, group)
		h.Equal(s.t, "the untouched attachment", attachment, peer.Attachment{Holder: attachment.Holder, Offset: large, SizeBytes: 2 * large})
		ids := s.containerIDs()
		s.expectHolder(segment.Owner, exporter, ids)
		s.expectHolder(attachment.Holder, importer, ids)

		importer.Sees(view, 1+large)
		if _, touched := only(); touched.ResidentBytes < large || touched.ResidentBytes > 2*large {
			s.t.Errorf("one touch of a large page made %d bytes resident", touched.ResidentBytes)
		}
		h.Contains(s.t, s.Sh(`skerry xemem ls`), "temperature", segment.Owner.Container[:12], attachment.Holder.Container[:12])
	})
}

func TestEmptyListingHasEmptyLists(t *testing.T) {
	s := newStage(t)
	peer.AwaitNothingShared(t, s.Node)
	got := h.Decode[map[string]any](t, s.Sh(`skerry xemem ls --json`))
	h.Equal(t, "the listing", got, map[string]any{"segments": []any{}, "pins": []any{}, "pinnedBytes": 0.0})
}
