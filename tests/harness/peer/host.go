// Package peer drives tests/programs/xemem, so that a test in Go can play the processes that share memory.
package peer

import (
	"slices"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

const (
	// Patience bounds the wait for an answer.
	Patience = 15 * time.Second
	// Program is the build that a container starts with.
	Program = "xemem-peer-glibc"
	// slots is SLOTS of peer.h.
	slots = 16
)

// Host is the first process of a container, which relays commands to its descendants.
type Host struct {
	// Name is what transcripts call it.
	Name string
	// Container is nerdctl's name for it, if it has one.
	Container string
	Runtime   h.Runtime
	*h.Dialogue
	// Lost is set once an answer has failed to come.
	Lost bool

	answered bool
	taken    [slots]bool
}

// InGroup returns the flags that give a container the device, the library and a group.
func InGroup(group string) string { return "--annotation skerry.io/xemem-group=" + group }

// Start starts a container with flags of "nerdctl run", and does not wait for it.
func Start(n *h.Node, name string, runtime h.Runtime, flags string) *Host {
	dialogue, container := n.ConverseWith(runtime, h.Program(Program).With(flags))
	return &Host{Name: name, Container: container, Runtime: runtime, Dialogue: dialogue}
}

// Root returns the first process itself.
func (host *Host) Root(t testing.TB) *Peer { return &Peer{t: t, Host: host, PID: 1} }

// Spawn returns a fresh process, which is killed when the test ends.
func (host *Host) Spawn(t testing.TB) *Peer {
	t.Helper()
	return host.Root(t).Fork()
}

// Stop ends the container.
func (host *Host) Stop(t testing.TB) {
	t.Helper()
	record("%s: end of input", host.Name)
	if err := host.Finish(Patience); err != nil {
		host.Lost = true
		t.Fatalf("%s: %v", host.Name, err)
	}
}

func (host *Host) takeSlot(t testing.TB) int {
	t.Helper()
	slot := 1 + slices.Index(host.taken[1:], false)
	if slot == 0 {
		t.Fatalf("%s has %d processes already", host.Name, slots)
	}
	host.taken[slot] = true
	return slot
}

func (host *Host) ask(t testing.TB, line string) Answer {
	t.Helper()
	if host.Lost {
		t.Fatalf("%s no longer answers", host.Name)
	}
	limit := Patience
	if !host.answered {
		// The container may still be starting.
		limit *= 3
	}
	start := time.Now()
	text, err := host.Ask(line, limit)
	if err != nil {
		host.Lost = true
		record("%s: %s -> nothing", host.Name, line)
		t.Fatalf("%s: %s: %v", host.Name, line, err)
	}
	host.answered = true
	answer := parseAnswer(text)
	record("%s: %.150s -> %v (%s)", host.Name, line, answer, time.Since(start).Round(time.Millisecond))
	return answer
}
