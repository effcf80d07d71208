//go:build e2e

package xemem

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"skerry.io/skerry/runtime-shim/abi"
	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

func TestExtensions(t *testing.T) {
	for _, b := range ourBuilds {
		t.Run(b.name, func(t *testing.T) {
			each(t, tried, func(s stage, d direction) {
				exporter, importer := s.spawnBuild(d.from, b), s.spawnBuild(d.to, b)
				expectNames(s, exporter, importer)
				expectWaitingLookup(s, exporter, importer)
				expectWellKnownIDs(s, exporter, importer)
				expectSignals(s, exporter, importer)
			})
		})
	}
}

func expectNames(s stage, exporter, importer *peer.Peer) {
	name, source := strings.Repeat("n", abi.XememNameSize-1), exporter.Map(page)
	importer.Expect("ENOENT", "lookup", name)
	segment := exporter.Do("make-named", source, page, name)
	h.Equal(s.t, "the id of the name", importer.Do("lookup", name), segment)
	peer.ExpectLive(exporter, importer, source, importer.Import(segment, page))
	importer.Expect("ENOENT", "lookup", name[1:])
	importer.Expect("EEXIST", "make-named", 0, page, name)
	exporter.Do("remove", segment)
	importer.Expect("ENOENT", "lookup", name)

	segment = exporter.Do("make-mode", source, page, name, 0o444)
	importer.Expect("EACCES", "get", segment, peer.ReadWrite, peer.ByMode, 0)
	entry := fmt.Sprintf("%d,%d,%d,444,1000,1000,%s", segment, page, abi.XememMemory, name)
	h.Equal(s.t, "the list", importer.Must("list", 8).Words, []string{"0x1", entry})
	unnamed := exporter.Make(source, page)
	short := importer.Must("list", 1)
	h.Equal(s.t, "the count and the entries of a short list", [2]int{int(short.Value(0)), len(short.Words) - 1}, [2]int{2, 1})
	exporter.Do("remove", segment)
	exporter.Do("remove", unnamed)
}

func expectWaitingLookup(s stage, exporter, importer *peer.Peer) {
	const name, wait = "later", 100 * time.Millisecond
	start := time.Now()
	importer.Expect("ENOENT", "wait", name, wait.Milliseconds())
	if took := time.Since(start); took < wait {
		s.t.Errorf("the lookup gave up after %s, before its %s", took, wait)
	}

	importer.Begin("wait", name, -1)
	time.Sleep(wait)
	other := exporter.Do("make-named", 0, page, "another")
	segment := exporter.Do("make-named", 0, 3*page, name)
	found := importer.Collect()
	h.Equal(s.t, "the id and the size", [2]uint64{found.Value(0), found.Value(1)}, [2]uint64{segment, 3 * page})
	exporter.Do("remove", segment)
	exporter.Do("remove", other)
}

func expectWellKnownIDs(s stage, exporter, importer *peer.Peer) {
	const flags, id = abi.XememMemory | abi.XememRequest, abi.XememLastWellKnown
	source := exporter.Map(page)
	h.Equal(s.t, "the requested id", exporter.Do("make-ext", source, page, peer.ByMode, 0o666, flags, id), id)
	peer.ExpectLive(exporter, importer, source, importer.Import(id, page))
	importer.Expect("EEXIST", "make-ext", 0, page, peer.ByMode, 0o666, flags, id)
	importer.Expect("EINVAL", "signal", importer.Get(id, peer.ReadWrite))
	exporter.Do("remove", id)
}

func expectSignals(s stage, exporter, importer *peer.Peer) {
	made := exporter.Must("make-ext", 0, 0, peer.ByMode, 0o666, abi.XememSignal, 0)
	segment, events := made.Value(0), made.Value(1)
	access := importer.Get(segment, peer.ReadWrite)
	expectFailure(s, importer, "attach", access, 0, page, 0)
	exporter.Expect("EACCES", "signal", access)
	h.Equal(s.t, "readable before a signal", exporter.Do("readable", events, 0), 0)

	exporter.Begin("readable", events, 5000)
	importer.Do("signal", access)
	h.Equal(s.t, "the signal ends a poll", exporter.Collect().Value(0), 1)
	importer.Do("signal", access)
	for range 2 {
		h.Equal(s.t, "readable while a signal waits", exporter.Do("readable", events, 0), 1)
		exporter.Do("ack", events)
	}
	exporter.Expect("EAGAIN", "ack", events)

	exporter.Do("remove", segment)
	expectFailure(s, importer, "signal", access)
}

func TestExtensionsRefuseBadArguments(t *testing.T) {
	onEachKernel(t, func(_ stage, p *peer.Peer) {
		for name, outcome := range map[string]string{"": "EINVAL", strings.Repeat("n", abi.XememNameSize): "ENAMETOOLONG"} {
			p.Expect(outcome, "make-named", 0, page, name)
			p.Expect(outcome, "lookup", name)
		}
		for _, id := range []int{0, -1, abi.XememLastWellKnown + 1} {
			p.Expect("EINVAL", "make-ext", 0, page, peer.ByMode, 0o666, abi.XememMemory|abi.XememRequest, id)
		}
		p.Expect("EINVAL", "make-ext", 0, page, peer.ByMode, 0o666, abi.XememMemory|8, 0)
		p.Expect("EINVAL", "signal", 0)
		p.Expect("ENOENT", "signal", unknownID)
	})
}

func TestWaitingLookupCanBeInterruptedAndKilled(t *testing.T) {
	onEachKernel(t, func(_ stage, p *peer.Peer) {
		p.Do("alarm", 100)
		p.Expect("EINTR", "wait", "never", -1)
		p.Begin("wait", "never", -1)
		time.Sleep(100 * time.Millisecond)
		p.Kill()
	})
}
