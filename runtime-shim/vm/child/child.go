// Package child runs processes that die with this program. The program must have no other reaper.
package child

import (
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"skerry.io/skerry/runtime-shim/vm/namespace"
)

// killPatience bounds the wait for a process that is stuck in the kernel, as on a dead file server.
const killPatience = 10 * time.Second

// Child is a process that has been started.
type Child struct {
	command *exec.Cmd
	exited  chan struct{}
}

// Start runs a command in a namespace, with no environment.
func Start(in *namespace.Namespace, command *exec.Cmd) (*Child, error) {
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
	command.Dir, command.Env = "/", []string{}

	c := &Child{command: command, exited: make(chan struct{})}
	started := make(chan error, 2)
	go func() {
		defer close(c.exited)
		// Linux sends the signal when the thread that forked ends, so that thread also waits.
		started <- in.Do(func() error {
			if err := command.Start(); err != nil {
				return err
			}
			started <- nil
			return command.Wait()
		})
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", command.Path, err)
	}
	return c, nil
}

// Pid returns the process's id in this program's namespace.
func (c *Child) Pid() int { return c.command.Process.Pid }

// Exited is closed when the process has gone, and its output has been written.
func (c *Child) Exited() <-chan struct{} { return c.exited }

// Outcome waits for the process, and tells how it ended.
func (c *Child) Outcome() string {
	<-c.exited
	return c.command.ProcessState.String()
}

// Kill returns once the process has gone.
func (c *Child) Kill() error {
	// This fails only if it has gone already.
	_ = c.command.Process.Kill()
	select {
	case <-c.exited:
		return nil
	case <-time.After(killPatience):
		return fmt.Errorf("%s (pid %d) has outlived SIGKILL by %v: see whether a volume's file system hangs", c.command.Path, c.Pid(), killPatience)
	}
}
