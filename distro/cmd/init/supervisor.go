package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var environment = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}

// A service that keeps failing is restarted ever more slowly, within these bounds.
const (
	shortestDelay = 250 * time.Millisecond
	longestDelay  = 8 * time.Second
)

// supervisor starts all of init's children. The first process must reap every
// orphan, and that would steal the statuses that os/exec waits for.
type supervisor struct {
	// mu is held from a fork until its pid is in waiters, and while reaping.
	mu       sync.Mutex
	waiters  map[int]chan<- syscall.WaitStatus
	stopping atomic.Bool
}

func newSupervisor() *supervisor {
	s := &supervisor{waiters: map[int]chan<- syscall.WaitStatus{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			s.reap()
		}
	}()
	return s
}

func (s *supervisor) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if waiter, ok := s.waiters[pid]; ok {
			waiter <- status
			delete(s.waiters, pid)
		}
	}
}

// execute runs a program to its end, with all three standard streams on one file.
func (s *supervisor) execute(streams *os.File, args []string) error {
	exited := make(chan syscall.WaitStatus, 1)
	s.mu.Lock()
	pid, err := syscall.ForkExec(args[0], args, &syscall.ProcAttr{
		Env:   environment,
		Files: []uintptr{streams.Fd(), streams.Fd(), streams.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err == nil {
		s.waiters[pid] = exited
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	switch status := <-exited; {
	case status.Signaled():
		return fmt.Errorf("signal: %s", status.Signal())
	case status.ExitStatus() != 0:
		return fmt.Errorf("exit status %d", status.ExitStatus())
	}
	return nil
}

// run runs a command once. If it fails, the error holds its output.
func (s *supervisor) run(args ...string) error {
	capture, err := os.CreateTemp("", "init")
	if err != nil {
		return err
	}
	defer os.Remove(capture.Name())
	defer capture.Close()
	if err := s.execute(capture, args); err != nil {
		output, _ := io.ReadAll(io.NewSectionReader(capture, 0, 4096))
		return fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(output))
	}
	return nil
}

// keepRunning starts a service, and starts it again whenever it ends.
func (s *supervisor) keepRunning(logPath string, args ...string) {
	go func() {
		var delay time.Duration
		for !s.stopping.Load() {
			start := time.Now()
			if err := s.serve(logPath, args); err != nil && !s.stopping.Load() {
				log.Printf("%s ended (%v); its output is in %s", args[0], err, logPath)
			}
			delay = restartDelay(delay, time.Since(start))
			time.Sleep(delay)
		}
	}()
}

func (s *supervisor) serve(logPath string, args []string) error {
	streams, err := os.OpenFile(logPath, os.O_RDWR|os.O_CREATE|os.O_APPEND|syscall.O_NOCTTY, 0o600)
	if err != nil {
		return err
	}
	defer streams.Close()
	return s.execute(streams, args)
}

func restartDelay(previous, uptime time.Duration) time.Duration {
	if uptime > longestDelay {
		return shortestDelay
	}
	return min(max(2*previous, shortestDelay), longestDelay)
}

func (s *supervisor) stopRestarting() { s.stopping.Store(true) }
