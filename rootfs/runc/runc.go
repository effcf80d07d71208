// Package runc runs runc's commands. Unlike containerd's go-runc it waits through the agent's
// reaper, and hands over descriptors without goroutines that copy.
package runc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/rootfs/reaper"
)

// Runc is the program, and the folder for its state and for bundles.
type Runc struct {
	Path   string
	Dir    string
	Reaper *reaper.Reaper
}

// Create makes a container, whose process then waits for Start. A failure leaves nothing.
func (r *Runc) Create(id string, spec *specs.Spec) (*Process, error) {
	if err := os.MkdirAll(r.bundle(id), 0o700); err != nil {
		return nil, err
	}
	var process *Process
	err := writeJSON(filepath.Join(r.bundle(id), "config.json"), spec)
	if err == nil {
		process, err = r.launch(spec.Process.Terminal, id, "create", "--bundle", r.bundle(id))
	}
	if err != nil {
		// runc cleans up after its own failures, but not after ours, nor if it was killed.
		return nil, errors.Join(err, r.Delete(id))
	}
	return process, nil
}

// Exec starts one more process in a container.
func (r *Runc) Exec(id string, process *specs.Process) (launched *Process, err error) {
	err = r.withJSON(process, func(path string) error {
		launched, err = r.launch(process.Terminal, id, "exec", "--detach", "--process", path)
		return err
	})
	return launched, err
}

// Update changes the limits that are set in resources.
func (r *Runc) Update(id string, resources *specs.LinuxResources) error {
	return r.withJSON(resources, func(path string) error { return r.run(nil, "update", "--resources", path, id) })
}

func (r *Runc) Start(id string) error  { return r.run(nil, "start", id) }
func (r *Runc) Pause(id string) error  { return r.run(nil, "pause", id) }
func (r *Runc) Resume(id string) error { return r.run(nil, "resume", id) }

// Delete kills and removes a container, if there is one.
func (r *Runc) Delete(id string) error {
	if err := r.run(nil, "delete", "--force", id); err != nil {
		return err
	}
	return os.RemoveAll(r.bundle(id))
}

func (r *Runc) bundle(id string) string {
	return filepath.Join(r.Dir, "bundles", id)
}

// run gives runc the three standard streams, or /dev/null if there are none.
func (r *Runc) run(streams []*os.File, args ...string) error {
	if streams == nil {
		null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer null.Close()
		streams = []*os.File{null, null, null}
	}
	return r.withScratch(func(dir string) error {
		log := filepath.Join(dir, "log")
		argv := append([]string{"runc", "--root", filepath.Join(r.Dir, "runc"), "--log", log, "--log-format", "json"}, args...)
		command, err := r.Reaper.Adopt(func() (int, error) {
			files := []uintptr{streams[0].Fd(), streams[1].Fd(), streams[2].Fd()}
			return syscall.ForkExec(r.Path, argv, &syscall.ProcAttr{Files: files})
		})
		if err != nil {
			return fmt.Errorf("cannot run %s: %w", r.Path, err)
		}
		status := command.Wait()
		if status == 0 {
			return nil
		}
		if message := lastError(log); message != "" {
			return errors.New(message)
		}
		return fmt.Errorf("runc %s ended with status %d", args[0], status)
	})
}

func lastError(log string) (message string) {
	lines, _ := os.ReadFile(log) // the caller has other words for a runc that left none
	for line := range bytes.Lines(lines) {
		var entry struct{ Level, Msg string }
		if json.Unmarshal(line, &entry) == nil && entry.Level == "error" {
			message = entry.Msg
		}
	}
	return message
}

func (r *Runc) withScratch(use func(dir string) error) error {
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use(dir)
}

func (r *Runc) withJSON(value any, use func(path string) error) error {
	return r.withScratch(func(dir string) error {
		path := filepath.Join(dir, "argument.json")
		if err := writeJSON(path, value); err != nil {
			return err
		}
		return use(path)
	})
}

func writeJSON(path string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, encoded, 0o600)
}
