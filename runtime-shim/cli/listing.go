package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/xemem"
)

// listing is the output of `skerry xemem ls`. Its lists are never null, and its text is escaped.
type listing struct {
	Segments    []segment `json:"segments"`
	Pins        []pins    `json:"pins"`
	PinnedBytes uint64    `json:"pinnedBytes"`
}

type segment struct {
	// A string, because many readers of JSON would round the number.
	ID          uint64       `json:"id,string"`
	Name        string       `json:"name"`
	SizeBytes   uint64       `json:"sizeBytes"`
	Mode        string       `json:"mode"`
	Group       string       `json:"group"`
	Owner       holder       `json:"owner"`
	Attachments []attachment `json:"attachments"`
}

type holder struct {
	Container string `json:"container"`
	Pid       uint64 `json:"pid"`
	Enclave   uint64 `json:"enclave"`
}

type attachment struct {
	Holder        holder `json:"holder"`
	Offset        uint64 `json:"offset"`
	SizeBytes     uint64 `json:"sizeBytes"`
	ResidentBytes uint64 `json:"residentBytes"`
	Writable      bool   `json:"writable"`
}

type pins struct {
	Container  string `json:"container"`
	Bytes      uint64 `json:"bytes"`
	LimitBytes uint64 `json:"limitBytes"`
}

// segmentKey includes the group, because each group has its own well-known ids.
type segmentKey struct {
	id    uint64
	group string
}

func keyOf(id uint64, h *abi.XememHolder) segmentKey {
	return segmentKey{id, unix.ByteSliceToString(h.Group[:])}
}

func newHolder(h *abi.XememHolder) holder { return holder{cell(h.Container[:]), h.Pid, h.Enclave} }

func newListing(state xemem.State) listing {
	attached := map[segmentKey][]attachment{}
	for _, a := range state.Attachments {
		key := keyOf(a.Segment, &a.Holder)
		attached[key] = append(attached[key], attachment{newHolder(&a.Holder), a.Offset, a.Size, a.Resident, a.Access == abi.XpmemReadWrite})
	}
	l := listing{Segments: []segment{}, Pins: []pins{}}
	for _, s := range state.Segments {
		attachments := append([]attachment{}, attached[keyOf(s.ID, &s.Owner)]...)
		slices.SortStableFunc(attachments, func(a, b attachment) int {
			return cmp.Or(cmp.Compare(a.Holder.Pid, b.Holder.Pid), cmp.Compare(a.Offset, b.Offset))
		})
		l.Segments = append(l.Segments, segment{
			ID: s.ID, Name: cell(s.Name[:]), SizeBytes: s.Size, Mode: fmt.Sprintf("%04o", s.Mode),
			Group: cell(s.Owner.Group[:]), Owner: newHolder(&s.Owner), Attachments: attachments,
		})
	}
	slices.SortFunc(l.Segments, func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	for _, p := range state.Pins {
		l.Pins = append(l.Pins, pins{cell(p.Container[:]), p.Bytes, p.Limit})
		l.PinnedBytes += p.Bytes
	}
	slices.SortStableFunc(l.Pins, func(a, b pins) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return l
}

// tables leaves out a table that would have no rows.
func (l listing) tables() string {
	var segments, attachments, pinned strings.Builder
	for _, s := range l.Segments {
		name := cmp.Or(s.Name, "-")
		fmt.Fprintf(&segments, "%d\t%s\t%s\t%s\t%s\t%d\t%s\n", s.ID, name, formatBytes(s.SizeBytes), s.Mode, s.Owner.cells(), len(s.Attachments), s.Group)
		for _, a := range s.Attachments {
			access := "read-only"
			if a.Writable {
				access = "read-write"
			}
			fmt.Fprintf(&attachments, "%d\t%s\t%s\t%#x\t%s\t%s\t%s\n", s.ID, name, a.Holder.cells(), a.Offset, formatBytes(a.SizeBytes), formatBytes(a.ResidentBytes), access)
		}
	}
	for _, p := range l.Pins {
		fmt.Fprintf(&pinned, "%s\t%s\t%s\n", shortID(p.Container), formatBytes(p.Bytes), formatBytes(p.LimitBytes))
	}

	page := "No segment is exported.\n"
	if segments.Len() > 0 {
		page = "SEGMENT\tNAME\tSIZE\tMODE\tOWNER\tPID\tPLACE\tATTACHMENTS\tGROUP\n" + segments.String()
	}
	if attachments.Len() > 0 {
		page += "\nSEGMENT\tNAME\tATTACHED BY\tPID\tPLACE\tOFFSET\tSIZE\tRESIDENT\tACCESS\n" + attachments.String()
	}
	if pinned.Len() > 0 {
		page += "\nCONTAINER\tPINNED\tLIMIT\n" + pinned.String() + "total\t" + formatBytes(l.PinnedBytes) + "\n"
	}
	return page
}

func (h holder) cells() string {
	place := "node"
	if h.Enclave != 0 {
		place = fmt.Sprintf("enclave %d", h.Enclave)
	}
	return fmt.Sprintf("%s\t%d\t%s", shortID(h.Container), h.Pid, place)
}

// shortID shortens a generated id as nerdctl does, and leaves whole a name that somebody chose.
func shortID(container string) string {
	const generated, shown = 64, 12
	if len(container) == generated {
		return container[:shown]
	}
	return cmp.Or(container, "-")
}
