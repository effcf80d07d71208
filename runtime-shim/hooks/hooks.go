// Package hooks runs a container's OCI hooks on the node, for a container that runc never sees there.
package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/bundle"
)

const maxOutput = 4096

// Container names what the hooks act on.
type Container struct {
	ID     string
	Bundle *bundle.Bundle
}

// owed is a file that exists while the poststop hooks have yet to run. It outlives a killed shim.
func (c Container) owed() string { return filepath.Join(c.Bundle.Dir, "poststop-owed") }

// Creating runs the hooks that come before the program. Stopped undoes their work, after a failure too.
func (c Container) Creating(ctx context.Context, pid int) error {
	all := c.Bundle.Spec.Hooks
	if all == nil {
		return nil
	}
	if err := os.WriteFile(c.owed(), nil, 0o600); err != nil {
		return err
	}
	prestart := all.Prestart //nolint:staticcheck // Docker still uses these.
	return c.runAll(ctx, slices.Concat(prestart, all.CreateRuntime, all.CreateContainer), specs.StateCreating, pid)
}

// Started runs the poststart hooks.
func (c Container) Started(ctx context.Context, pid int) error {
	if c.Bundle.Spec.Hooks == nil {
		return nil
	}
	return c.runAll(ctx, c.Bundle.Spec.Hooks.Poststart, specs.StateRunning, pid)
}

// Stopped runs every poststop hook, unless they have run already or Creating has not.
func (c Container) Stopped(ctx context.Context) (err error) {
	if _, missing := os.Stat(c.owed()); missing != nil || c.Bundle.Spec.Hooks == nil {
		return nil
	}
	for _, hook := range c.Bundle.Spec.Hooks.Poststop {
		err = errors.Join(err, c.run(ctx, hook, specs.StateStopped, 0))
	}
	return errors.Join(err, os.Remove(c.owed()))
}

func (c Container) runAll(ctx context.Context, hooks []specs.Hook, status specs.ContainerState, pid int) error {
	for _, hook := range hooks {
		if err := c.run(ctx, hook, status, pid); err != nil {
			return err
		}
	}
	return nil
}

func (c Container) run(ctx context.Context, hook specs.Hook, status specs.ContainerState, pid int) error {
	state, err := json.Marshal(specs.State{
		Version: specs.Version, ID: c.ID, Status: status, Pid: pid, Bundle: c.Bundle.Dir, Annotations: c.Bundle.Spec.Annotations,
	})
	if err != nil {
		return err
	}
	if hook.Timeout != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(*hook.Timeout)*time.Second, fmt.Errorf("it ran past its timeout of %d s", *hook.Timeout))
		defer cancel()
	}
	// A pipe would not do: containerd kills a slow `delete`, and the hook must still be able to finish.
	fd, err := unix.MemfdCreate("hook", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	output := os.NewFile(uintptr(fd), "hook")
	defer output.Close()

	command := exec.CommandContext(ctx, hook.Path)
	command.Args, command.Env, command.Dir = hook.Args, hook.Env, c.Bundle.Dir
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(state), output, output
	if err = command.Run(); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	words, _ := io.ReadAll(io.NewSectionReader(output, 0, maxOutput))
	return fmt.Errorf("the hook %s failed: %w: %s", hook.Path, err, bytes.TrimSpace(words))
}
