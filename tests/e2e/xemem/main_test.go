//go:build e2e

// Package xemem tests memory that containers share, on a node without Kubernetes.
//
// Four unprivileged containers of one group outlive the tests, and each test forks its processes in them.
package xemem

import (
	"fmt"
	"slices"
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

func TestMain(m *testing.M) { h.Main(m) }

const (
	page  = peer.Page
	large = peer.LargePage
	group = "tests"
)

// place is one of the long-lived containers.
type place int

const (
	linuxA place = iota
	linuxB
	enclaveA
	enclaveB
)

// To a segment of linuxA's or enclaveA's, the other of the two is the owner, enclaveB is in the
// owner's group, and linuxB is neither.
var places = [...]struct {
	name    string
	runtime h.Runtime
	flags   string
}{
	linuxA:   {"linuxA", h.Runc, "--user 1000:1000"},
	linuxB:   {"linuxB", h.Runc, "--user 1002:1002"},
	enclaveA: {"enclaveA", h.Kitten, "--user 1000:1000 --memory 768m"},
	enclaveB: {"enclaveB", h.Kitten, "--user 1001:1000 --memory 768m"},
}

var (
	hosts [len(places)]*peer.Host
	// started lists every container that the node has had.
	started []*peer.Host
	// losses counts the nodes that failed tests have ruined.
	losses int
)

// maxLosses keeps a kernel that hangs in every test from costing a boot for each.
const maxLosses = 4

// stage is a test's handle on the node and its containers.
type stage struct {
	t *testing.T
	*h.Node
}

// newStage returns a node of 4 CPUs and 4 GiB, of which the pool holds half. A wrong answer does not cost the node.
func newStage(t *testing.T, flags ...string) stage {
	t.Helper()
	if losses >= maxLosses {
		t.Fatalf("not run, because earlier tests have ruined %d nodes", losses)
	}
	s := stage{t: t}
	// A node that does not boot is a loss too.
	losses++
	s.Node = h.UpAndKeepIf(t, func() bool { return s.isSound() }, append([]string{"--no-kubernetes"}, flags...)...)
	losses--
	peer.ReportFailure(t, s.Node)
	return s
}

func (s stage) isSound() bool {
	err := peer.KernelComplaints(s.Node)
	if err == nil && !slices.ContainsFunc(started, func(host *peer.Host) bool { return host.Lost }) {
		return true
	}
	s.t.Logf("giving up on the node (%v)", err)
	losses++
	hosts, started = [len(places)]*peer.Host{}, nil
	return false
}

func (s stage) startHost(name string, runtime h.Runtime, flags string) *peer.Host {
	s.t.Helper()
	host := peer.Start(s.Node, name, runtime, flags)
	started = append(started, host)
	return host
}

// host returns a long-lived container, and starts it if need be.
func (s stage) host(where place) *peer.Host {
	s.t.Helper()
	if host := hosts[where]; host == nil || host.Ended() {
		p := places[where]
		hosts[where] = s.startHost(p.name, p.runtime, p.flags+" --cap-drop ALL --volume /tmp "+peer.InGroup(group))
	}
	return hosts[where]
}

func (s stage) spawn(where place) *peer.Peer {
	s.t.Helper()
	return s.host(where).Spawn(s.t)
}

// vacate ends long-lived containers.
func (s stage) vacate(where ...place) {
	s.t.Helper()
	for _, w := range where {
		if hosts[w] != nil {
			hosts[w].Stop(s.t)
			hosts[w] = nil
		}
	}
}

// visitor starts a container for this test alone. An enclave takes enclaveB's core.
func (s stage) visitor(name string, runtime h.Runtime, flags string) *peer.Host {
	s.t.Helper()
	if runtime != h.Runc {
		s.vacate(enclaveB)
	}
	host := s.startHost(name, runtime, flags)
	s.t.Cleanup(func() { host.Stop(s.t) })
	return host
}

type direction struct {
	name     string
	from, to place
}

var directions = []direction{
	{"linux-to-linux", linuxA, linuxB},
	{"enclave-to-linux", enclaveA, linuxB},
	{"linux-to-enclave", linuxA, enclaveB},
	{"enclave-to-enclave", enclaveA, enclaveB},
	{"inside-an-enclave", enclaveA, enclaveA},
}

// tried are the directions of the tests that run in each.
var tried = directions

// runtimes are runc, and the class that is under test.
func runtimes() []h.Runtime { return []h.Runtime{h.Runc, h.Class()} }

// each runs a subtest for each item, until one of them ruins the node.
func each[T any](t *testing.T, items []T, test func(stage, T)) {
	t.Helper()
	for _, item := range items {
		before := losses
		t.Run(fmt.Sprint(item), func(t *testing.T) { test(newStage(t), item) })
		if losses != before || losses >= maxLosses {
			return
		}
	}
}

func (d direction) String() string { return d.name }
func (p place) String() string     { return places[p].name }

// inEachDirection runs a test with a fresh exporter and a fresh importer.
func inEachDirection(t *testing.T, test func(s stage, exporter, importer *peer.Peer)) {
	t.Helper()
	each(t, tried, func(s stage, d direction) { test(s, s.spawn(d.from), s.spawn(d.to)) })
}

// onEachKernel runs a test with a fresh process on Linux, and then with one in an enclave.
func onEachKernel(t *testing.T, test func(s stage, p *peer.Peer)) {
	t.Helper()
	each(t, []place{linuxA, enclaveA}, func(s stage, where place) { test(s, s.spawn(where)) })
}
