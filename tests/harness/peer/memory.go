package peer

import (
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	h "skerry.io/skerry/tests/harness"
)

// Sizes in bytes.
const (
	Page      = 4096
	LargePage = 2 * h.MiB
	word      = 8
)

// Short names for arguments of the library.
const (
	ReadOnly  = abi.XpmemReadOnly
	ReadWrite = abi.XpmemReadWrite
	ByMode    = abi.XpmemPermitMode
)

// Short names for arguments of mmap.
const (
	Writable  = unix.PROT_READ | unix.PROT_WRITE
	Anonymous = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
)

// Map returns fresh private memory.
func (p *Peer) Map(size uint64) uint64 {
	p.t.Helper()
	return p.Do("mmap", 0, size, Writable, Anonymous, -1, 0)
}

// MapAt puts fresh private memory in place of what is at an address.
func (p *Peer) MapAt(address, size uint64) {
	p.t.Helper()
	p.Do("mmap", address, size, Writable, Anonymous|unix.MAP_FIXED, -1, 0)
}

// MapLarge returns fresh private memory that asks for large pages.
func (p *Peer) MapLarge(size uint64) uint64 {
	p.t.Helper()
	address := (p.Map(size+LargePage) + LargePage - 1) &^ (LargePage - 1)
	p.Do("madvise", address, size, unix.MADV_HUGEPAGE)
	return address
}

// stride makes a pattern cover every word of a small range, and one word in each page of a great one.
func stride(size uint64) int {
	if size > 8*h.MiB {
		return Page
	}
	return word
}

// Fill writes a pattern, in which each word is the seed plus its offset.
func (p *Peer) Fill(address, size, seed uint64) {
	p.t.Helper()
	p.Do("fill", address, size, seed, stride(size))
}

// Check reports memory that does not hold Fill's pattern.
func (p *Peer) Check(address, size, seed uint64) {
	p.t.Helper()
	answer := p.Must("check", address, size, seed, stride(size))
	if offset := answer.Value(0); offset != size {
		p.t.Errorf("%v: the word at %#x+%#x is %#x, want %#x", p, address, offset, answer.Value(1), seed+offset)
	}
}

// Peek reads a word.
func (p *Peer) Peek(address uint64) uint64 {
	p.t.Helper()
	return p.Must("peek", address).Value(1)
}

// Sees reports a word that has another value.
func (p *Peer) Sees(address, want uint64) {
	p.t.Helper()
	if got := p.Peek(address); got != want {
		p.t.Errorf("%v: the word at %#x is %#x, want %#x", p, address, got, want)
	}
}

// Make exports a range with mode 0666.
func (p *Peer) Make(address, size uint64) uint64 {
	p.t.Helper()
	return p.Do("make", address, size, ByMode, 0o666)
}

// Get returns an access id.
func (p *Peer) Get(segment uint64, flags int) uint64 {
	p.t.Helper()
	return p.Do("get", segment, flags, ByMode, 0)
}

// Import gets a segment for reading and writing, and attaches its start.
func (p *Peer) Import(segment, size uint64) uint64 {
	p.t.Helper()
	return p.Do("attach", p.Get(segment, ReadWrite), 0, size, 0)
}
