package peer

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// Peer is a process. Its methods fail the test that made it.
type Peer struct {
	Host *Host
	// PID is its id in the container.
	PID uint64

	t      testing.TB
	slot   int
	parent *Peer
	ended  bool
}

func encode(command string, args []any) string {
	words := []string{command}
	for _, arg := range args {
		if text, ok := arg.(string); ok {
			words = append(words, "'"+text)
		} else {
			words = append(words, fmt.Sprintf("%#x", arg))
		}
	}
	return strings.Join(words, " ")
}

// Try runs a command, whose arguments are integers and strings.
func (p *Peer) Try(command string, args ...any) Answer {
	p.t.Helper()
	line := encode(command, args)
	if p.slot != 0 {
		line = fmt.Sprintf("@%d %s", p.slot, line)
	}
	return p.Host.ask(p.t, line)
}

// Must runs a command that must succeed.
func (p *Peer) Must(command string, args ...any) Answer {
	p.t.Helper()
	answer := p.Try(command, args...)
	if answer.Outcome != OK {
		p.t.Fatalf("%v: %s: %v", p, encode(command, args), answer)
	}
	return answer
}

// Do is Must, and returns the first value.
func (p *Peer) Do(command string, args ...any) uint64 {
	p.t.Helper()
	return p.Must(command, args...).Value(0)
}

// Expect reports a command that has another outcome.
func (p *Peer) Expect(outcome, command string, args ...any) {
	p.t.Helper()
	if answer := p.Try(command, args...); answer.Outcome != outcome {
		p.t.Errorf("%v: %.150s: got %v, want %s", p, encode(command, args), answer, outcome)
	}
}

// Begin starts a command in a process other than the root, and does not wait for it.
func (p *Peer) Begin(command string, args ...any) {
	p.t.Helper()
	p.Host.ask(p.t, fmt.Sprintf(">%d %s", p.slot, encode(command, args)))
}

// Collect waits for what Begin started, which must succeed.
func (p *Peer) Collect() Answer {
	p.t.Helper()
	answer := p.Host.ask(p.t, fmt.Sprintf("<%d", p.slot))
	if answer.Outcome != OK {
		p.t.Fatalf("%v: %v", p, answer)
	}
	return answer
}

// Fork returns a child, which is killed when the test ends.
func (p *Peer) Fork() *Peer {
	p.t.Helper()
	child := &Peer{Host: p.Host, t: p.t, slot: p.Host.takeSlot(p.t), parent: p}
	child.PID = p.Do("fork", child.slot)
	p.t.Cleanup(func() {
		if !child.ended && !p.Host.Lost && !p.Host.Ended() {
			child.Kill()
		}
	})
	return child
}

// Kill returns once the process is gone.
func (p *Peer) Kill() {
	p.t.Helper()
	p.reap(syscall.SIGKILL)
}

// Exit has the process exit, and returns once it is gone.
func (p *Peer) Exit() {
	p.t.Helper()
	p.Begin("exit_group", 0)
	h.Equal(p.t, "wait status", p.reap(0), 0)
}

func (p *Peer) reap(signal syscall.Signal) uint64 {
	p.t.Helper()
	reaper := p.parent
	if reaper.ended {
		reaper = p.Host.Root(p.t)
	}
	p.ended = true
	status := reaper.Do("reap", p.PID, int(signal))
	p.Host.taken[p.slot] = false
	return status
}

func (p *Peer) String() string { return fmt.Sprintf("%s@%d", p.Host.Name, p.slot) }
