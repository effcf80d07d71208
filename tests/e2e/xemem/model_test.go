//go:build e2e

package xemem

import (
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/tests/harness/peer"
)

// Each process has an arena of cells, and the model knows the first word of each. Four cells make a
// large page, so that unmapping one splits it.
const (
	cells    = 8
	cellSize = large / 4
	// arena is far from where kernels place mappings, so nothing else lands in its holes.
	arena        = 1 << 36
	maxProcesses = 8
)

type cell struct {
	mapped bool
	word   uint64
}

type process struct {
	*peer.Peer
	cells [cells]cell
}

type segment struct {
	id           uint64
	owner        *process
	first, count int
	removed      bool
}

type attachment struct {
	holder       *process
	segment      *segment
	access, view uint64
	// first is a cell of the owner's.
	first, count int
	writable     bool
}

// model predicts every answer. An action that has nothing to act on does nothing.
type model struct {
	stage
	*rand.Rand
	processes   []*process
	segments    []*segment
	attachments []*attachment
	// hits and faults count the touches of attachments, by what the model predicted.
	hits, faults int
}

func pick[T any](m *model, items []*T) *T {
	if len(items) == 0 {
		return nil
	}
	return items[m.IntN(len(items))]
}

func bytesOf(count int) uint64 { return uint64(count) * cellSize }

// span picks a part of a range.
func (m *model) span(first, count int) (int, int) {
	skipped := m.IntN(count)
	return first + skipped, 1 + m.IntN(count-skipped)
}

func (m *model) start(where place) {
	p := &process{Peer: m.spawn(where)}
	p.Do("mmap", arena, bytesOf(cells), peer.Writable, peer.Anonymous|unix.MAP_FIXED_NOREPLACE, -1, 0)
	p.Do("madvise", arena, bytesOf(cells), unix.MADV_HUGEPAGE)
	for i := range p.cells {
		p.cells[i].mapped = true
	}
	m.processes = append(m.processes, p)
}

func (m *model) fork() {
	if parent := pick(m, m.processes); len(m.processes) < maxProcesses {
		m.processes = append(m.processes, &process{parent.Fork(), parent.cells})
	}
}

// kill leaves no container without a process.
func (m *model) kill() {
	p := pick(m, m.processes)
	if m.IntN(2) == 0 {
		p.Kill()
	} else {
		p.Exit()
	}
	m.processes = slices.DeleteFunc(m.processes, func(other *process) bool { return other == p })
	m.attachments = slices.DeleteFunc(m.attachments, func(a *attachment) bool { return a.holder == p })
	m.forget(func(s *segment) bool { return s.owner == p })
	if !slices.ContainsFunc(m.processes, func(other *process) bool { return other.Host == p.Host }) {
		m.start(place(slices.Index(hosts[:], p.Host)))
	}
}

func (m *model) forget(gone func(*segment) bool) {
	m.segments = slices.DeleteFunc(m.segments, func(s *segment) bool {
		s.removed = gone(s)
		return s.removed
	})
}

func (m *model) export() {
	s := &segment{owner: pick(m, m.processes)}
	s.first, s.count = m.span(0, cells)
	s.id = s.owner.Make(arena+bytesOf(s.first), bytesOf(s.count))
	m.segments = append(m.segments, s)
}

func (m *model) remove() {
	if s := pick(m, m.segments); s != nil {
		s.owner.Do("remove", s.id)
		m.forget(func(other *segment) bool { return other == s })
	}
}

func (m *model) attach() {
	a := &attachment{holder: pick(m, m.processes), segment: pick(m, m.segments), writable: m.IntN(4) > 0}
	if a.segment == nil {
		return
	}
	flags := peer.ReadOnly
	if a.writable {
		flags = peer.ReadWrite
	}
	a.first, a.count = m.span(a.segment.first, a.segment.count)
	a.access = a.holder.Get(a.segment.id, flags)
	a.view = a.holder.Do("attach", a.access, bytesOf(a.first-a.segment.first), bytesOf(a.count), 0)
	m.attachments = append(m.attachments, a)
}

func (m *model) detach() {
	a := pick(m, m.attachments)
	if a == nil {
		return
	}
	switch m.IntN(3) {
	case 0:
		a.holder.Do("detach", a.view)
	case 1:
		a.holder.Do("release", a.access)
	default:
		a.holder.Do("munmap", a.view, bytesOf(a.count))
	}
	a.holder.Expect("SIGSEGV", "peek", a.view)
	m.attachments = slices.DeleteFunc(m.attachments, func(other *attachment) bool { return other == a })
}

// pickCell prefers a cell that is attached somewhere.
func (m *model) pickCell() (*process, int) {
	if a := pick(m, m.attachments); a != nil && !a.segment.removed {
		return a.segment.owner, a.first + m.IntN(a.count)
	}
	return pick(m, m.processes), m.IntN(cells)
}

// remap unmaps a cell, or maps one that was not.
func (m *model) remap() {
	p, i := m.pickCell()
	if p.cells[i].mapped {
		p.Do("munmap", arena+bytesOf(i), cellSize)
	} else {
		p.MapAt(arena+bytesOf(i), cellSize)
	}
	p.cells[i] = cell{mapped: !p.cells[i].mapped}
	m.checkCell(p, i)
}

func (m *model) writeOwn() {
	if p, i := m.pickCell(); p.cells[i].mapped {
		p.cells[i].word = m.Uint64()
		p.Do("poke", arena+bytesOf(i), p.cells[i].word)
		m.checkCell(p, i)
	}
}

func (m *model) writeAttached() {
	a := pick(m, m.attachments)
	if a == nil {
		return
	}
	offset, word, outcome := m.IntN(a.count), m.Uint64(), peer.OK
	target := &a.segment.owner.cells[a.first+offset]
	switch {
	case !a.writable:
		outcome = "SIGSEGV"
	case a.segment.removed || !target.mapped:
		outcome = "SIGBUS"
	default:
		target.word = word
	}
	a.holder.Expect(outcome, "poke", a.view+bytesOf(offset), word)
	m.checkCell(a.segment.owner, a.first+offset)
}

func (m *model) readAttached() {
	if a := pick(m, m.attachments); a != nil {
		m.checkView(a, a.first+m.IntN(a.count))
	}
}

func (m *model) checkView(a *attachment, i int) {
	address, source := a.view+bytesOf(i-a.first), a.segment.owner.cells[i]
	if a.segment.removed || !source.mapped {
		m.faults++
		a.holder.Expect("SIGBUS", "peek", address)
	} else {
		m.hits++
		a.holder.Sees(address, source.word)
	}
}

// checkCell reads a cell in its owner, if that lives, and through every attachment.
func (m *model) checkCell(p *process, i int) {
	if p.cells[i].mapped && slices.Contains(m.processes, p) {
		p.Sees(arena+bytesOf(i), p.cells[i].word)
	}
	for _, a := range m.attachments {
		if a.segment.owner == p && a.first <= i && i < a.first+a.count {
			m.checkView(a, i)
		}
	}
}
