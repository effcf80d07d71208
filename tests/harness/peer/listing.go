package peer

import (
	"fmt"
	"slices"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// Listing is what "skerry xemem ls --json" prints.
type Listing struct {
	Segments    []Segment
	Pins        []Pins
	PinnedBytes uint64
}

// Segment is an entry of Listing.
type Segment struct {
	ID                uint64 `json:",string"`
	Name, Mode, Group string
	SizeBytes         uint64
	Owner             Holder
	Attachments       []Attachment
}

// Holder is a process. Enclave 0 is the node's Linux.
type Holder struct {
	Container    string
	PID, Enclave int
}

// Attachment is an entry of Segment.
type Attachment struct {
	Holder                           Holder
	Offset, SizeBytes, ResidentBytes uint64
	Writable                         bool
}

// Pins is an entry of Listing.
type Pins struct {
	Container         string
	Bytes, LimitBytes uint64
}

// List asks the node what is shared.
func List(t testing.TB, n *h.Node) Listing {
	t.Helper()
	return h.Decode[Listing](t, n.Exec("skerry", "xemem", "ls", "--json").Output())
}

// Segment returns the entry with an id, which must be there.
func (l Listing) Segment(t testing.TB, id uint64) Segment {
	t.Helper()
	index := slices.IndexFunc(l.Segments, func(s Segment) bool { return s.ID == id })
	if index < 0 {
		t.Fatalf("segment %d is missing from %+v", id, l)
	}
	return l.Segments[index]
}

// AwaitNothingShared returns once the node has no segment and no pinned page.
func AwaitNothingShared(t testing.TB, n *h.Node) {
	t.Helper()
	h.Within(t, Patience, func() error {
		if l := List(t, n); len(l.Segments) > 0 || len(l.Pins) > 0 || l.PinnedBytes > 0 {
			return fmt.Errorf("left behind: %+v", l)
		}
		return nil
	})
}
