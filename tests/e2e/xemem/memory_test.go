//go:build e2e

package xemem

import (
	"testing"

	"golang.org/x/sys/unix"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// scratchFile returns the descriptor of an empty file in /dev/shm that has no name.
func scratchFile(p *peer.Peer, size uint64) uint64 {
	file := p.Do("openat", unix.AT_FDCWD, "/dev/shm/scratch", unix.O_CREAT|unix.O_EXCL|unix.O_RDWR, 0o600)
	p.Do("unlinkat", unix.AT_FDCWD, "/dev/shm/scratch", 0)
	p.Do("ftruncate", file, size)
	return file
}

// expectFailure accepts any error number.
func expectFailure(s stage, p *peer.Peer, command string, args ...any) {
	s.t.Helper()
	if answer := p.Try(command, args...); answer.Outcome[0] != 'E' {
		s.t.Errorf("%v: %s %#x: got %v, want an error number", p, command, args, answer)
	}
}

func TestEveryKindOfMemoryCanBeExported(t *testing.T) {
	inEachDirection(t, func(_ stage, exporter, importer *peer.Peer) {
		const size = 3 * page
		file := scratchFile(exporter, size)
		var view uint64
		for _, source := range []uint64{
			exporter.Map(size),
			exporter.Do("mmap", 0, size, peer.Writable, unix.MAP_SHARED|unix.MAP_ANONYMOUS, -1, 0),
			exporter.Do("mmap", 0, size, peer.Writable, unix.MAP_SHARED, file, 0),
		} {
			view = importer.Import(exporter.Make(source, size), size)
			peer.ExpectLive(exporter, importer, source, view)
			// The importer is the first to touch these pages.
			importer.Sees(view+page, 0)
			importer.Fill(view+page, 2*page, 50)
			exporter.Check(source+page, 2*page, 50)
		}

		buffer := exporter.Map(page)
		exporter.Do("pread64", file, buffer, page, page)
		exporter.Check(buffer, page, 50)
		exporter.Do("ftruncate", file, page)
		importer.Expect("SIGBUS", "peek", view+page)
	})
}

func TestExportersReadOnlyMemoryStaysSo(t *testing.T) {
	inEachDirection(t, func(_ stage, exporter, importer *peer.Peer) {
		s := importer.Join(exporter.Export(page))
		importer.Do("poke", s.View, s.Seed)
		exporter.Do("mprotect", s.Source, page, unix.PROT_READ)
		importer.Expect("SIGBUS", "poke", s.View, 1)
		importer.Check(s.View, page, s.Seed)
		importer.Expect("SIGBUS", "poke", s.View, 1)
		exporter.Do("mprotect", s.Source, page, peer.Writable)
		peer.ExpectLive(exporter, importer, s.Source, s.View)

		file := exporter.Do("openat", unix.AT_FDCWD, "/bin/busybox", unix.O_RDONLY)
		text := exporter.Do("mmap", 0, page, unix.PROT_READ, unix.MAP_PRIVATE, file, 0)
		view := importer.Import(exporter.Make(text, page), page)
		importer.Sees(view, exporter.Peek(text))
		importer.Expect("SIGBUS", "poke", view, 1)
	})
}

func TestReadOnlyAttachmentStaysSo(t *testing.T) {
	inEachDirection(t, func(_ stage, exporter, importer *peer.Peer) {
		s := exporter.Export(large + page)
		view := importer.Do("attach", importer.Get(s.Segment, peer.ReadOnly), 0, s.Size, 0)
		importer.Expect("SIGSEGV", "poke", view, 1)
		importer.Check(view, s.Size, s.Seed)
		importer.Expect("EACCES", "mprotect", view, s.Size, peer.Writable)
		importer.Expect("SIGSEGV", "poke", view, 1)
		importer.Expect("SIGSEGV", "poke", view+large, 1)
		importer.Expect("EFAULT", "pread64", scratchFile(importer, page), view, page, 0)
		exporter.Check(s.Source, s.Size, s.Seed)
		exporter.Do("poke", s.Source, 2)
		importer.Sees(view, 2)
	})
}

func TestChangesToTheExportersMappingsShowAtOnce(t *testing.T) {
	inEachDirection(t, func(_ stage, exporter, importer *peer.Peer) {
		s := importer.Join(exporter.Export(2 * large))

		exporter.Do("munmap", s.Source+page, page)
		exporter.MapAt(s.Source+page, page)
		exporter.Do("poke", s.Source+page, 1)
		importer.Sees(s.View+page, 1)

		exporter.MapAt(s.Source+2*page, page)
		importer.Sees(s.View+2*page, 0)

		exporter.Do("madvise", s.Source+3*page, page, unix.MADV_DONTNEED)
		importer.Sees(s.View+3*page, 0)
		peer.ExpectLive(exporter, importer, s.Source+3*page, s.View+3*page)

		exporter.Do("mremap", s.Source+large, large, large, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED, exporter.MapLarge(large))
		importer.Expect("SIGBUS", "peek", s.View+large)
		importer.Check(s.View+4*page, large-4*page, s.Seed+4*page)
	})
}

func TestNoByteOutsideTheRangeShows(t *testing.T) {
	inEachDirection(t, func(s stage, exporter, importer *peer.Peer) {
		const span, seed = 3 * large, 0x5ec << 32
		source := exporter.MapLarge(span)
		exporter.Fill(source, span, seed)
		expectHidden := func(address uint64) {
			s.t.Helper()
			if answer := importer.Try("peek", address); answer.Outcome == peer.OK && answer.Value(1)-seed < span {
				s.t.Errorf("%#x shows the exporter's word at offset %#x", address, answer.Value(1)-seed)
			}
		}
		// One range lies within a large page, and the other has a part of one at each end.
		for _, r := range []struct{ start, size uint64 }{{large + page, 2 * page}, {page, span - 2*page}} {
			access := importer.Get(exporter.Make(source+r.start, r.size), peer.ReadWrite)

			// Here the attachment is aligned as its source is, so a large page would fit.
			frame := importer.MapLarge(span)
			importer.Do("munmap", frame, span)
			view := importer.Do("attach", access, 0, r.size, frame+r.start)
			importer.Check(view, r.size, seed+r.start)
			importer.Expect("SIGSEGV", "peek", view-8)
			importer.Expect("SIGSEGV", "peek", view+r.size)
			importer.Try("mremap", view, r.size, r.size+page, 0)
			expectHidden(view + r.size)
			importer.Do("detach", view)

			view = importer.Do("attach", access, 0, r.size, 0)
			importer.Check(view, r.size, seed+r.start)
			expectHidden(view - 8)
			expectHidden(view + r.size)
			importer.Do("detach", view)
		}
	})
}

func TestSystemCallsOnAnAttachment(t *testing.T) {
	inEachDirection(t, func(s stage, exporter, importer *peer.Peer) {
		const futexWake = 1
		share := exporter.Export(2 * page)
		view, own := importer.Import(share.Segment, share.Size), importer.Map(page)

		// The calls are the first to touch the pages.
		file := scratchFile(importer, 0)
		h.Equal(s.t, "bytes written", importer.Do("pwrite64", file, view, page, 0), page)
		h.Equal(s.t, "bytes read", importer.Do("pread64", file, view+page, page, 0), page)
		exporter.Check(share.Source+page, page, share.Seed)

		direct := importer.Do("open-direct", "/tmp")
		importer.Do("pwrite64", direct, own, page, 0)
		expectFailure(s, importer, "pread64", direct, view, page, 0)
		importer.Do("futex", own, futexWake, 1)
		expectFailure(s, importer, "futex", view, futexWake, 1)

		exporter.Expect("SIGBUS", "peek", exporter.Import(importer.Make(view, page), page))
		importer.Check(view, page, share.Seed)
	})
}
