package peer

import (
	"math/rand/v2"

	h "skerry.io/skerry/tests/harness"
)

// Share is a filled range of an exporter's, and an importer's attachment of it.
type Share struct {
	Size, Seed      uint64
	Segment, Access uint64
	// Source is the exporter's address, and View the importer's.
	Source, View uint64
}

// Export fills and exports fresh memory. No two patterns are alike, so stale memory cannot pass for new.
func (p *Peer) Export(size uint64) Share {
	p.t.Helper()
	s := Share{Size: size, Seed: (1 + rand.Uint64N(1<<30)) << 32}
	if size >= LargePage {
		s.Source = p.MapLarge(size)
	} else {
		s.Source = p.Map(size)
	}
	p.Fill(s.Source, size, s.Seed)
	s.Segment = p.Make(s.Source, size)
	return s
}

// Join attaches what Export returned, and checks all of it.
func (p *Peer) Join(s Share) Share {
	p.t.Helper()
	s.Access = p.Get(s.Segment, ReadWrite)
	s.View = p.Do("attach", s.Access, 0, s.Size, 0)
	p.Check(s.View, s.Size, s.Seed)
	return s
}

// ExpectLive wants each side of a share to see the other's write to a word at once.
func ExpectLive(exporter, importer *Peer, source, view uint64) {
	exporter.t.Helper()
	value := rand.Uint64()
	exporter.Do("poke", source, value)
	importer.Sees(view, value)
	importer.Do("poke", view, ^value)
	exporter.Sees(source, ^value)
}

// ExpectSharing takes a segment through the six calls of XPMEM. It has a large page and some small ones.
func ExpectSharing(exporter, importer *Peer) {
	t := exporter.t
	t.Helper()
	s := importer.Join(exporter.Export(LargePage + 3*Page))
	h.Equal(t, "the ids are positive", int64(s.Segment) > 0 && int64(s.Access) > 0, true)
	importer.Fill(s.View, s.Size, s.Seed+1)
	exporter.Check(s.Source, s.Size, s.Seed+1)
	ExpectLive(exporter, importer, s.Source+s.Size-word, s.View+s.Size-word)
	importer.Do("detach", s.View)
	importer.Expect("SIGSEGV", "peek", s.View)
	importer.Do("release", s.Access)
	exporter.Do("remove", s.Segment)
	importer.Expect("ENOENT", "get", s.Segment, ReadWrite, ByMode, 0)
	exporter.Check(s.Source, s.Size-word, s.Seed+1)
}

// ExpectOverlapsToHold sees one large page whole before its part, and another the other way round.
// The monitor maps each in the size that came first, and stops an enclave that loses a page too soon.
func ExpectOverlapsToHold(exporter, importer *Peer) {
	const large, page = LargePage, Page
	share := exporter.Export(2 * large)
	access := importer.Get(share.Segment, ReadWrite)
	view := func(offset, size uint64) uint64 {
		address := importer.Do("attach", access, offset, size, 0)
		ExpectLive(exporter, importer, share.Source+offset, address)
		return address
	}
	firstWhole, firstPart := view(0, large), view(page, page)
	secondPart, secondWhole := view(large+page, page), view(large, large)
	importer.Do("detach", firstWhole)
	importer.Do("detach", secondPart)
	ExpectLive(exporter, importer, share.Source+page, firstPart)
	ExpectLive(exporter, importer, share.Source+large+page, secondWhole+page)

	exporter.Do("munmap", share.Source+large+page, page)
	importer.Expect("SIGBUS", "peek", secondWhole+page)
	ExpectLive(exporter, importer, share.Source+large, secondWhole)
	exporter.Do("remove", share.Segment)
	importer.Expect("SIGBUS", "peek", firstPart)
	importer.Do("release", access)
}
