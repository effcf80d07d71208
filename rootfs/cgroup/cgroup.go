// Package cgroup reads and watches the guest's cgroups, of version 2. runc makes those of containers.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// Mount is where runc expects the hierarchy.
	Mount = "/sys/fs/cgroup"
	// Pod holds every container, and not the agent.
	Pod = "/pod"
)

// What containers must leave for the agent and runc, unless that is over a quarter of all there is.
const (
	reservedMemory = 24 << 20
	reservedPids   = 256
)

// Group is the folder of a cgroup.
type Group string

// MakePod makes the cgroup Pod, with limits just short of what the guest has. So containers that
// exhaust the guest meet a limit of their own first, and the agent can still report it.
func MakePod(mount, proc string) error {
	const controllers = "+cpu +cpuset +hugetlb +io +memory +pids"
	var r reader
	memory := r.table(proc, "meminfo")["MemAvailable:"] << 10
	pids := min(r.number(proc, "sys/kernel/threads-max"), r.number(proc, "sys/kernel/pid_max"))
	if r.err != nil {
		return r.err
	}
	if memory == 0 || pids == 0 {
		return fmt.Errorf("%s does not say how much memory and how many processes the guest has", proc)
	}
	pod := Group(filepath.Join(mount, Pod))
	return errors.Join(
		Group(mount).write("cgroup.subtree_control", controllers),
		os.Mkdir(string(pod), 0o755),
		pod.write("cgroup.subtree_control", controllers),
		pod.write("memory.max", memory-min(reservedMemory, memory/4)),
		pod.write("pids.max", pids-min(reservedPids, pids/4)),
	)
}

// Signal signals every process in the group and below it.
func (g Group) Signal(signal unix.Signal) error {
	if signal == unix.SIGKILL {
		return g.write("cgroup.kill", 1) // which a fork cannot outrun
	}
	var r reader
	err := filepath.WalkDir(string(g), func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		for field := range strings.FieldsSeq(r.text(dir, "cgroup.procs")) {
			if pid, _ := strconv.Atoi(field); pid > 0 {
				if err := unix.Kill(pid, signal); err != nil && !errors.Is(err, unix.ESRCH) {
					return err
				}
			}
		}
		return nil
	})
	return errors.Join(err, r.err)
}

func (g Group) write(name string, value any) error {
	return os.WriteFile(filepath.Join(string(g), name), fmt.Append(nil, value), 0o644)
}
