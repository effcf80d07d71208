package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	stateMount       = "/var"
	defaultStateDisk = "/dev/vdb"
	moduleDir        = "/usr/lib/skerry/"
	dataOnly         = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
)

// stateDisk is the device named by the boot argument skerry_state, which the
// kernel passes to init as an environment variable.
func stateDisk() string {
	if device := os.Getenv("skerry_state"); device != "" {
		return device
	}
	return defaultStateDisk
}

func (*node) mountFileSystems() error {
	mounts := []struct {
		source, target, kind string
		flags                uintptr
		options              string
		folders              []string
	}{
		{"proc", "/proc", "proc", dataOnly, "", nil},
		{"sysfs", "/sys", "sysfs", dataOnly, "", nil},
		{"cgroup2", "/sys/fs/cgroup", "cgroup2", dataOnly, "nsdelegate", nil},
		{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "mode=0620,ptmxmode=0666", nil},
		{"tmpfs", "/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "", nil},
		{"tmpfs", "/tmp", "tmpfs", unix.MS_NOSUID, "", nil},
		{"tmpfs", "/run", "tmpfs", unix.MS_NOSUID, "mode=0755", []string{"etc/upper", "etc/work"}},
		{"overlay", "/etc", "overlay", 0, "lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work", nil},
		{stateDisk(), stateMount, "ext4", unix.MS_NOATIME, "", []string{"lib", "log", "root", "tmp"}},
	}
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("%s (%s) on %s: %w", m.source, m.kind, m.target, err)
		}
		for _, folder := range m.folders {
			if err := os.MkdirAll(m.target+"/"+folder, 0o755); err != nil {
				return err
			}
		}
	}
	links := map[string]string{
		"/var/run":    "../run",
		"/dev/fd":     "/proc/self/fd",
		"/dev/stdin":  "/proc/self/fd/0",
		"/dev/stdout": "/proc/self/fd/1",
		"/dev/stderr": "/proc/self/fd/2",
	}
	for link, target := range links {
		if err := os.Symlink(target, link); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	// Volumes with mount propagation need shared mounts.
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

func writeFiles(contents map[string]string) error {
	for path, content := range contents {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (*node) setUpKernel() error {
	const openFiles = 1 << 20
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: openFiles, Max: openFiles}); err != nil {
		return err
	}
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	return writeFiles(map[string]string{
		"/etc/machine-id":                         strings.ReplaceAll(string(id), "-", ""),
		"/proc/sys/net/ipv4/ip_forward":           "1",
		"/proc/sys/fs/inotify/max_user_instances": "8192",
		"/proc/sys/vm/max_map_count":              "1048576", // a proxy mirrors each mapping of its enclave
		"/sys/fs/cgroup/cgroup.subtree_control":   "+cpu +cpuset +hugetlb +io +memory +pids",
	})
}

func (*node) loadModules() error {
	if err := loadModule("skerry.ko"); err != nil {
		return err
	}
	// Enclaves need no XEMEM, and the node does not advertise what it lacks.
	if err := loadModule("xemem.ko"); err != nil {
		log.Printf("going on without XEMEM: %v", err)
	}
	return nil
}

func loadModule(name string) error {
	module, err := os.Open(moduleDir + name)
	if err != nil {
		return err
	}
	defer module.Close()
	if err := unix.FinitModule(int(module.Fd()), "", 0); err != nil {
		return fmt.Errorf("%s: %w; the kernel's log has the reason", name, err)
	}
	return nil
}

func (n *node) reservePool() error {
	pool := n.config.Pool
	if pool.Cores == 0 {
		return nil
	}
	return n.children.run("/usr/bin/skerry", "pool", "reserve",
		"--cores", strconv.Itoa(pool.Cores), "--memory", pool.Memory.String())
}
