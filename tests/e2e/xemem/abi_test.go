//go:build e2e

package xemem

import (
	"math"
	"math/bits"
	"path"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

const (
	wholeSpace = uint64(math.MaxUint64)
	unknownID  = 0x1234_5678_9abc
)

// build is a peer program and the library that it loads.
type build struct{ name, libc, folder string }

func (b build) String() string { return b.name }

// stockBuilds is empty but on x86-64: conda-forge has no other build of the stock library.
func stockBuilds() []build {
	if h.Arch() != "amd64" {
		return nil
	}
	return []build{{"stock", "glibc", "/opt/stock"}}
}

// ourBuilds grows under the tag "full". Every other test uses glibc.
var ourBuilds = []build{{"musl", "musl", ""}}

func builds() []build { return append(stockBuilds(), ourBuilds...) }

// spawnBuild proves that the process has loaded the library that is meant.
func (s stage) spawnBuild(where place, b build) *peer.Peer {
	s.t.Helper()
	p := s.spawn(where)
	if b.name != "glibc" {
		p.Do("exec", "xemem-peer-"+b.libc, b.folder)
	}
	loaded, stock := p.Must("library"), b.folder != ""
	h.Equal(s.t, "the library has the extensions", loaded.Value(0) == 1, !stock)
	h.Equal(s.t, "the library is the stock one", strings.HasPrefix(loaded.Words[1], "/opt/stock/"), stock)
	h.Equal(s.t, "the library's name", path.Base(loaded.Words[1]), "libxpmem.so.0")
	h.Equal(s.t, "the C library", loaded.Words[2], b.libc)
	return p
}

// withEachBuild runs a test in each direction, with each library.
func withEachBuild(t *testing.T, test func(s stage, exporter, importer *peer.Peer)) {
	t.Helper()
	for _, b := range builds() {
		t.Run(b.name, func(t *testing.T) {
			each(t, tried, func(s stage, d direction) { test(s, s.spawnBuild(d.from, b), s.spawnBuild(d.to, b)) })
		})
	}
}

func TestContainersGetTheDeviceWithoutPrivilege(t *testing.T) {
	s := newStage(t)
	// They start side by side.
	for where := range places {
		s.host(place(where))
	}
	for where := range places {
		p := s.spawn(place(where))
		h.Equal(t, "the process is root", p.Do("getuid") == 0, false)
		h.Equal(t, "the device's mode", p.Do("mode", "/dev/xpmem"), unix.S_IFCHR|0o666)
		h.Equal(t, "version", p.Do("version"), abi.XpmemStockVersion)
	}
}

func TestSharing(t *testing.T) {
	inEachDirection(t, func(_ stage, exporter, importer *peer.Peer) { peer.ExpectSharing(exporter, importer) })
}

// The behaviours share their processes, because executing a program is slow under emulation.
func TestStockBehaviourWithEachLibrary(t *testing.T) {
	withEachBuild(t, func(s stage, exporter, importer *peer.Peer) {
		h.Equal(s.t, "version", importer.Do("version"), abi.XpmemStockVersion)
		peer.ExpectSharing(exporter, importer)
		expectAttachmentRules(s, exporter, importer)
		expectWithdrawal(exporter, importer)
		expectWholeAddressSpace(s, exporter, importer)
		expectForkRules(exporter, importer)
	})
}

func expectAttachmentRules(s stage, exporter, importer *peer.Peer) {
	share := exporter.Export(4 * page)
	access := importer.Get(share.Segment, peer.ReadWrite)

	rounded := importer.Do("attach", access, page, page+1, 0)
	importer.Check(rounded, 2*page, share.Seed+page)

	spot := importer.Map(3 * page)
	importer.Fill(spot, 3*page, 7)
	h.Equal(s.t, "the chosen address", importer.Do("attach", access, 3*page, page, spot+page), spot+page)
	importer.Check(spot+page, page, share.Seed+3*page)
	importer.Expect("EINVAL", "detach", spot)
	importer.Do("detach", spot+page)
	importer.Expect(peer.OK, "detach", spot+page)
	importer.Check(spot+2*page, page, 7+2*page)

	exporter.Expect("EACCES", "attach", access, 0, page, 0)
	exporter.Expect("EACCES", "release", access)
	importer.Expect("EACCES", "remove", share.Segment)

	importer.Do("release", access)
	importer.Expect("SIGSEGV", "peek", rounded)
	importer.Expect("ENOENT", "attach", access, 0, page, 0)
	exporter.Do("remove", share.Segment)
}

func expectWithdrawal(exporter, importer *peer.Peer) {
	s := importer.Join(exporter.Export(3 * page))
	exporter.Do("munmap", s.Source+page, page)
	importer.Expect("SIGBUS", "peek", s.View+page)
	importer.Check(s.View+2*page, page, s.Seed+2*page)

	exporter.MapAt(s.Source+page, page)
	importer.Sees(s.View+page, 0)
	peer.ExpectLive(exporter, importer, s.Source+page, s.View+page)

	exporter.Do("remove", s.Segment)
	importer.Expect("SIGBUS", "peek", s.View)
	importer.Expect("SIGBUS", "poke", s.View+page, 1)
	exporter.Check(s.Source, page, s.Seed)
	importer.Do("detach", s.View)
	importer.Do("release", s.Access)
}

// Open MPI and UCX export everything once, and attach windows of 8 MiB around their buffers.
func expectWholeAddressSpace(s stage, exporter, importer *peer.Peer) {
	const window, buffer, later = 8 * h.MiB, 3 * h.MiB, 5*h.MiB + page
	segment := exporter.Make(0, wholeSpace)
	start := (exporter.Map(2*window) + window - 1) &^ (window - 1)
	exporter.Do("munmap", start, window)
	exporter.MapAt(start+buffer, 2*page)
	exporter.Fill(start+buffer, 2*page, 100)

	access := importer.Get(segment, peer.ReadWrite)
	view := importer.Do("attach", access, start, window, 0)
	importer.Check(view+buffer, 2*page, 100)
	for _, hole := range []uint64{0, buffer + 2*page, later} {
		importer.Expect("SIGBUS", "peek", view+hole)
	}
	exporter.MapAt(start+later, page)
	peer.ExpectLive(exporter, importer, start+later, view+later)
	h.Equal(s.t, "/proc/self/maps has the window", importer.Do("mapped", view+later), 1)
	importer.Do("release", access)
	exporter.Do("remove", segment)
}

func expectForkRules(exporter, importer *peer.Peer) {
	s := importer.Join(exporter.Export(2 * page))

	heir := importer.Fork()
	heir.Expect("SIGSEGV", "peek", s.View)
	heir.Expect("EACCES", "attach", s.Access, 0, page, 0)
	heir.Join(s)
	heir.Exit()

	// The child has a copy, and the importer stays with the parent, whoever writes first.
	child := exporter.Fork()
	child.Do("poke", s.Source, 1)
	importer.Sees(s.View, s.Seed)
	peer.ExpectLive(exporter, importer, s.Source+page, s.View+page)
	child.Sees(s.Source+page, s.Seed+page)
	child.Expect("EACCES", "remove", s.Segment)
	child.Exit()
	peer.ExpectLive(exporter, importer, s.Source, s.View)

	exporter.Exit()
	importer.Expect("SIGBUS", "peek", s.View)
	importer.Expect("ENOENT", "get", s.Segment, peer.ReadOnly, peer.ByMode, 0)
	importer.Do("detach", s.View)
	importer.Do("release", s.Access)
}

func TestBadArgumentsWithEachLibrary(t *testing.T) {
	for _, b := range builds() {
		t.Run(b.name, func(t *testing.T) {
			each(t, []place{linuxA, enclaveA}, func(s stage, where place) { expectRefusals(s.spawnBuild(where, b)) })
		})
	}
}

func expectRefusals(p *peer.Peer) {
	s := p.Join(p.Export(2 * page))
	for _, args := range [][]any{
		{s.Source, page, 2, 0o666},
		{s.Source, page, peer.ByMode, 0o1666},
		{s.Source, 0, peer.ByMode, 0o666},
		{s.Source + 8, page, peer.ByMode, 0o666},
		{s.Source, page + 8, peer.ByMode, 0o666},
		{-page, 2 * page, peer.ByMode, 0o666},
	} {
		p.Expect("EINVAL", "make", args...)
	}
	for _, flags := range []int{0, peer.ReadOnly | peer.ReadWrite, 4} {
		p.Expect("EINVAL", "get", s.Segment, flags, peer.ByMode, 0)
	}
	p.Expect("EINVAL", "get", s.Segment, peer.ReadOnly, 2, 0)
	for _, args := range [][]any{
		{s.Access, 8, page, 0},
		{s.Access, 0, page, s.Source + 8},
		{s.Access, 0, 0, 0},
		{s.Access, 0, 2*page + 1, 0},
		{s.Access, 2 * page, page, 0},
		{s.Access, -page, 2 * page, 0},
		{s.Access, page, -page, 0},
	} {
		p.Expect("EINVAL", "attach", args...)
	}
	for id, outcome := range map[int]string{0: "EINVAL", -1: "EINVAL", unknownID: "ENOENT"} {
		p.Expect(outcome, "get", id, peer.ReadOnly, peer.ByMode, 0)
		p.Expect(outcome, "remove", id)
		p.Expect(outcome, "release", id)
		p.Expect(outcome, "attach", id, 0, page, 0)
	}
	p.Check(s.View, s.Size, s.Seed)
}

func TestSegmentIDsAreNotGuessable(t *testing.T) {
	onEachKernel(t, func(s stage, p *peer.Peer) {
		// Each bit of a random id differs among 24 of them, but for one chance in millions.
		first, varying := p.Make(0, page), uint64(0)
		for range 23 {
			varying |= first ^ p.Make(0, page)
		}
		if count := bits.OnesCount64(varying); count < 48 {
			s.t.Errorf("only %d bits differ among the ids: %#x", count, varying)
		}
	})
}
