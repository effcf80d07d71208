// Package reaper collects the exits of all of this program's children, orphans included. Nothing
// else in the program may wait for a child, so os/exec is out of bounds.
package reaper

import (
	"errors"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// Reaper must be the only one in its program.
type Reaper struct {
	// mu is held while reaping, so whoever holds it knows that the pids in running are not reused.
	mu       sync.Mutex
	running  map[int]*Process
	launches map[*launch]struct{}
}

// A launch remembers the exits that nobody has claimed, since it does not know its pid yet.
type launch struct {
	exits map[int]unix.WaitStatus
}

// Process is a child whose exit somebody wants.
type Process struct {
	Pid    int
	reaper *Reaper
	done   chan struct{}
	status unix.WaitStatus // set before done is closed
}

// Start begins to reap.
func Start() *Reaper {
	r := &Reaper{running: map[int]*Process{}, launches: map[*launch]struct{}{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			r.reap()
		}
	}()
	return r
}

func (r *Reaper) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		if p := r.running[pid]; p != nil {
			delete(r.running, pid)
			p.finish(status)
			continue
		}
		for l := range r.launches {
			l.exits[pid] = status
		}
	}
}

// Adopt follows the process whose pid start returns, even if it exits before start does.
// The process must be, or become, a child of this program.
func (r *Reaper) Adopt(start func() (pid int, err error)) (*Process, error) {
	l := &launch{exits: map[int]unix.WaitStatus{}}
	r.mu.Lock()
	r.launches[l] = struct{}{}
	r.mu.Unlock()

	pid, err := start()

	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.launches, l)
	if err != nil {
		return nil, err
	}
	p := &Process{Pid: pid, reaper: r, done: make(chan struct{})}
	if status, exited := l.exits[pid]; exited {
		p.finish(status)
	} else {
		r.running[pid] = p
	}
	return p, nil
}

func (p *Process) finish(status unix.WaitStatus) {
	p.status = status
	close(p.done)
}

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether Done is closed.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, or 128 plus the number of the fatal signal.
func (p *Process) Wait() int {
	<-p.done
	if p.status.Signaled() {
		return 128 + int(p.status.Signal())
	}
	return p.status.ExitStatus()
}

// Signal returns os.ErrProcessDone if the process has exited.
func (p *Process) Signal(signal unix.Signal) error {
	p.reaper.mu.Lock()
	defer p.reaper.mu.Unlock()
	if p.Exited() {
		return os.ErrProcessDone
	}
	return unix.Kill(p.Pid, signal)
}
