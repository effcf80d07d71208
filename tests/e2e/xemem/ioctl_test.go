//go:build e2e

package xemem

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// device is /dev/xpmem without the library.
type device struct {
	stage
	*peer.Peer
	descriptor, buffer uint64
}

func openDevice(s stage, p *peer.Peer) device {
	return device{s, p, p.Do("openat", unix.AT_FDCWD, "/dev/xpmem", unix.O_RDWR), p.Map(page)}
}

// put copies a structure to the buffer.
func (d device) put(argument any) uint64 {
	d.t.Helper()
	bytes, err := binary.Append(nil, binary.LittleEndian, argument)
	if err != nil {
		d.t.Fatal(err)
	}
	d.Do("put", d.buffer, hex.EncodeToString(bytes))
	return d.buffer
}

func (d device) refuses(request uint64, argument any) {
	d.t.Helper()
	expectFailure(d.stage, d.Peer, "ioctl", d.descriptor, request, d.put(argument))
}

var (
	onePage = abi.XpmemMake{Size: page, PermitType: peer.ByMode, Mode: 0o666}
	// openRequests take an argument, and need no privilege.
	openRequests = []uint64{
		abi.XpmemIoctlMake, abi.XpmemIoctlRemove, abi.XpmemIoctlGet, abi.XpmemIoctlRelease, abi.XpmemIoctlAttach, abi.XpmemIoctlDetach,
		abi.XememIoctlMake, abi.XememIoctlLookup, abi.XememIoctlSignal, abi.XememIoctlList, abi.XememIoctlAttachWithin,
	}
)

func TestBadIoctlArgumentsGetAnErrorNumber(t *testing.T) {
	onEachKernel(t, func(s stage, p *peer.Peer) {
		d := openDevice(s, p)
		edge := p.Map(2*page) + page
		p.Do("munmap", edge, page)
		for _, request := range openRequests {
			for _, pointer := range []uint64{0, edge - 4, 1 << 63} {
				expectFailure(s, p, "ioctl", d.descriptor, request, pointer)
			}
		}
		p.Expect("EFAULT", "ioctl", d.descriptor, abi.XpmemIoctlMake, edge)
		for _, unknown := range []uint64{0x7809, abi.XememIoctlMake + 1<<16} {
			d.refuses(unknown, onePage)
		}
		for _, request := range []uint64{abi.XememIoctlAdmit, abi.XememIoctlJoin, abi.XememIoctlListSegments, abi.XememIoctlListAttachments, abi.XememIoctlListPins} {
			p.Expect("EPERM", "ioctl", d.descriptor, request, d.put(abi.XememAdmit{Pid: 1, Group: [abi.XememGroupSize]uint8{'g'}}))
		}

		endless := [abi.XememNameSize]uint8([]byte(strings.Repeat("n", abi.XememNameSize)))
		d.refuses(abi.XememIoctlMake, abi.XememMake{Stock: onePage, Flags: abi.XememMemory, Name: endless})
		d.refuses(abi.XememIoctlLookup, abi.XememLookup{Name: endless})
		for _, notEvents := range []uint64{d.descriptor, 999} {
			d.refuses(abi.XememIoctlMake, abi.XememMake{Stock: onePage, Flags: abi.XememSignal, Events: uint32(notEvents)})
		}

		// The id cannot be returned, so the segment must not stay.
		p.Do("mprotect", d.put(onePage), page, unix.PROT_READ)
		p.Expect("EFAULT", "ioctl", d.descriptor, abi.XpmemIoctlMake, d.buffer)
		p.Do("mprotect", d.buffer, page, peer.Writable)
		h.Equal(s.t, "segments", p.Do("list", 0), 0)

		p.Make(0, page)
		p.Expect("EFAULT", "ioctl", d.descriptor, abi.XememIoctlList, d.put(abi.List{Entries: 8, Capacity: 1}))
		if mapped := p.Try("mmap", 0, page, peer.Writable, unix.MAP_SHARED, d.descriptor, 0); mapped.Outcome == peer.OK {
			p.Expect("SIGBUS", "peek", mapped.Value(0))
		}
	})
}

func TestIoctlsSurviveExtremeValues(t *testing.T) {
	onEachKernel(t, func(s stage, p *peer.Peer) {
		d, random := openDevice(s, p), rand.New(rand.NewPCG(1, 1))
		extremes := []uint64{0, 1, 2, 0o666, page, 1<<32 | 1, 1 << 47, 1 << 63, wholeSpace - page + 1, wholeSpace}
		for _, request := range openRequests {
			for range 6 {
				// The rest of the buffer is zero, so no lookup waits.
				var words [6]uint64
				for i := range words {
					words[i] = extremes[random.IntN(len(extremes))]
				}
				if answer := p.Try("ioctl", d.descriptor, request, d.put(words)); answer.Outcome != peer.OK && answer.Outcome[0] != 'E' {
					s.t.Errorf("ioctl %#x with %#x: %v", request, words, answer)
				}
			}
		}
		peer.ExpectSharing(p, s.spawn(linuxB))
	})
}

func TestDescriptorServesOnlyItsOpener(t *testing.T) {
	onEachKernel(t, func(s stage, p *peer.Peer) {
		d := openDevice(s, p)
		h.Equal(s.t, "version", p.Do("ioctl", d.descriptor, abi.XpmemIoctlVersion), abi.XpmemStockVersion)
		p.Do("ioctl", d.descriptor, abi.XpmemIoctlForkBegin)
		d.put(onePage)
		child := p.Fork()
		p.Do("ioctl", d.descriptor, abi.XpmemIoctlForkEnd)
		child.Expect(strconv.Itoa(abi.XpmemReopen), "ioctl", d.descriptor, abi.XpmemIoctlMake, d.buffer)
	})
}

func TestSegmentsEndWithExecAndWithTheLastClose(t *testing.T) {
	inEachDirection(t, func(s stage, exporter, importer *peer.Peer) {
		const segmentField = 32
		// This descriptor stays open across exec.
		for _, end := range []func(device){
			func(d device) { d.Do("close", d.descriptor) },
			func(d device) { d.Do("exec", peer.Program) },
		} {
			d, request := openDevice(s, exporter), onePage
			request.Address = exporter.Map(page)
			exporter.Do("ioctl", d.descriptor, abi.XpmemIoctlMake, d.put(request))
			segment := exporter.Peek(d.buffer + segmentField)
			view := importer.Import(segment, page)
			peer.ExpectLive(exporter, importer, request.Address, view)
			end(d)
			importer.Expect("SIGBUS", "peek", view)
			importer.Expect("ENOENT", "get", segment, peer.ReadOnly, peer.ByMode, 0)
		}
	})
}
