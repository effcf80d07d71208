package harness

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout:\n%s\nstderr:\n%s", r.Code, abridge(r.Stdout), abridge(r.Stderr))
}

func abridge(text string) string {
	const keep = 400
	if len(text) <= 2*keep {
		return text
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:keep], len(text)-2*keep, text[len(text)-keep:])
}

// transcript collects a stream, and can be read while it grows.
type transcript struct {
	// pause follows each write, to play a slow reader.
	pause time.Duration
	mu    sync.Mutex
	text  bytes.Buffer
}

func (t *transcript) Write(data []byte) (int, error) {
	time.Sleep(t.pause)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// Process is a running "skerry dev" command. It is killed when its test ends.
type Process struct {
	t              testing.TB
	command        *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// Environment has "skerry dev" use the tests' cluster.
func Environment() []string { return append(os.Environ(), "SKERRY_DEV_CLUSTER="+clusterName) }

func devCommand(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, Checkout("bin/skerry"), append([]string{"dev"}, args...)...)
	command.Env = Environment()
	command.WaitDelay = time.Second
	return command
}

func newProcess(t testing.TB, args []string) *Process {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	return &Process{t: t, command: devCommand(ctx, args...), ended: make(chan struct{})}
}

func (p *Process) reap() {
	_ = p.command.Wait() // Result has the exit code.
	close(p.ended)
}

func startDev(t testing.TB, stdin io.Reader, readPause time.Duration, args ...string) *Process {
	t.Helper()
	p := newProcess(t, args)
	p.stdout.pause = readPause
	p.command.Stdin, p.command.Stdout, p.command.Stderr = stdin, &p.stdout, &p.stderr
	p.command.WaitDelay = Patience
	if err := p.command.Start(); err != nil {
		t.Fatalf("%v; run 'make build' first", err)
	}
	go p.reap()
	return p
}

// Ended tells whether the command has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *Process) result() Result {
	r := Result{Code: -1}
	if p.Ended() {
		r.Code = p.command.ProcessState.ExitCode()
	}
	r.Stdout, r.Stderr = p.stdout.String(), p.stderr.String()
	return r
}

// Wait returns when the command ends, and fails the test if that takes too long.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Fatalf("%q has not ended after %s: %v", p.command.Args[1:], Patience, p.result())
	}
	return p.result()
}

// Output waits for the command to succeed, and returns its standard output.
func (p *Process) Output() string {
	p.t.Helper()
	r := p.Wait()
	if r.Code != 0 {
		p.t.Fatalf("%q failed: %v", p.command.Args[1:], r)
	}
	return r.Stdout
}

// Printed tells whether the standard output holds a text yet.
func (p *Process) Printed(text string) bool { return strings.Contains(p.stdout.String(), text) }

// Await returns once the standard output holds a text.
func (p *Process) Await(text string) {
	p.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		ended := p.Ended()
		if p.Printed(text) {
			return
		}
		if ended || time.Now().After(deadline) {
			p.t.Fatalf("%q did not print %q: %v", p.command.Args[1:], text, p.result())
		}
	}
}

// Signal signals the local command, which should pass it on.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.command.Process.Signal(signal); err != nil {
		p.t.Fatalf("%v: %v", err, p.result())
	}
}
