package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/cgroup"
)

// quietRuntime stops what Go's runtime does by the clock: a collection every two minutes, and
// a new count of the CPUs. Garbage is collected only when the heap is full.
func quietRuntime() {
	const heapSize = 16 << 20
	runtime.GOMAXPROCS(1)
	debug.SetMemoryLimit(heapSize)
	debug.SetGCPercent(-1)
}

// openLog makes the kernel's log the standard error, since a guest has no console device.
func openLog() error {
	kmsg, err := os.OpenFile("/dev/kmsg", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer kmsg.Close()
	log.SetPrefix("<3>" + log.Prefix()) // KERN_ERR, which a quiet kernel still prints
	return unix.Dup3(int(kmsg.Fd()), unix.Stderr, 0)
}

func mountFileSystems() error {
	const dataOnly = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	mounts := []struct {
		kind, target string
		flags        uintptr
		options      string
	}{
		{"proc", "/proc", dataOnly, ""},
		{"sysfs", "/sys", dataOnly, ""},
		{"cgroup2", cgroup.Mount, dataOnly, "nsdelegate"},
		{"tmpfs", "/run", unix.MS_NOSUID | unix.MS_NODEV, "mode=0755"},
		{"tmpfs", "/tmp", unix.MS_NOSUID | unix.MS_NODEV, ""},
	}
	for _, m := range mounts {
		if err := unix.Mount(m.kind, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("%s on %s: %w", m.kind, m.target, err)
		}
	}
	return nil
}

// setUpKernel gives containers the limit on open files that they inherit on a node.
func setUpKernel() error {
	const openFiles = 1 << 20
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: openFiles, Max: openFiles}); err != nil {
		return err
	}
	return printPanics()
}

// printPanics makes an error of every line that has no level, as those of Go's panics have not.
func printPanics() error {
	const path = "/proc/sys/kernel/printk"
	levels, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var console int
	if _, err := fmt.Sscan(string(levels), &console); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, fmt.Appendf(nil, "%d 3", console), 0)
}

// protectSelf keeps the agent working when memory runs out: its code is never evicted once
// read, and runc, which inherits the score, is never the victim.
func protectSelf() error {
	if err := unix.Mlockall(unix.MCL_CURRENT | unix.MCL_ONFAULT); err != nil {
		return fmt.Errorf("mlockall: %w", err)
	}
	return os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)
}
