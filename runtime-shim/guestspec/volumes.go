package guestspec

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/bundle"
)

func isBind(mount specs.Mount) bool { return mount.Type == "bind" || hasOption(mount, "bind", "rbind") }

func hasOption(mount specs.Mount, names ...string) bool {
	return slices.ContainsFunc(mount.Options, func(option string) bool { return slices.Contains(names, option) })
}

func isReadOnly(mount specs.Mount) (readOnly bool) {
	for _, option := range mount.Options {
		if option == "ro" || option == "rw" {
			readOnly = option == "ro"
		}
	}
	return readOnly || hasOption(mount, "rro")
}

// volume returns a bind mount as the guest makes it, and what the guest must mount first.
func (g Guest) volume(b *bundle.Bundle, mount specs.Mount) (_ specs.Mount, storages []*protocol.Storage, err error) {
	source := inBundle(b, mount.Source)
	if hasOption(mount, "shared", "rshared") {
		return mount, nil, Unsupported("bidirectional propagation of the volume "+source, "remove mountPropagation, or the option shared")
	}
	mount.Type = "bind"
	mount.Options = slices.DeleteFunc(slices.Clone(mount.Options), func(option string) bool { return option == "slave" || option == "rslave" })
	if !hasOption(mount, "bind", "rbind") {
		mount.Options = append(mount.Options, "rbind")
	}

	if sameFile(source, podShm(g.Sandbox)) {
		mount.Source = protocol.ShmDir
	} else if storages, err = memoryVolume(source); len(storages) > 0 {
		mount.Source = storages[len(storages)-1].MountPoint
	} else if err == nil {
		mount.Source, err = g.nodeVolume(source, isReadOnly(mount))
	}
	return mount, storages, err
}

// nodeVolume shares a source whose meaning lies in its content. Anything else is an object of the node's kernel.
func (g Guest) nodeVolume(source string, readOnly bool) (string, error) {
	var (
		file       unix.Stat_t
		fileSystem unix.Statfs_t
	)
	if err := inspect(source, &file, &fileSystem); err != nil {
		return "", err
	}
	refuse := func(kind, fix string) (string, error) {
		return "", Unsupported(fmt.Sprintf("the volume %s, which is %s", source, kind), fix)
	}
	switch kind := file.Mode & unix.S_IFMT; kind {
	case unix.S_IFSOCK:
		return refuse("a socket", "reach its server over the network, or use the kitten class")
	case unix.S_IFIFO:
		return refuse("a FIFO", "use a file or the network, or the kitten class")
	case unix.S_IFCHR, unix.S_IFBLK:
		if own := software[number{int64(unix.Major(file.Rdev)), int64(unix.Minor(file.Rdev))}]; own != "" && kind == unix.S_IFCHR {
			return own, nil
		}
		return refuse("a device", useAnotherClass)
	}
	switch fileSystem.Type {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEVPTS_SUPER_MAGIC:
		return refuse(kernelFiles, useAnotherClass)
	case unix.HUGETLBFS_MAGIC:
		return refuse("made of huge pages", "remove it, since the guest's memory is in large pages already")
	}
	if sameFile(source, "/dev") {
		return refuse(kernelFiles, useAnotherClass)
	}
	if file.Mode&unix.S_IFMT == unix.S_IFDIR {
		if err := checkMountsBelow(source); err != nil {
			return "", err
		}
	}
	return g.Share(source, readOnly)
}

// checkMountsBelow is needed because a share takes along the mounts below its source.
func checkMountsBelow(source string) error {
	dir, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("proc", "sysfs", "cgroup", "cgroup2", "devpts", "devtmpfs"))
	for _, mount := range mounts {
		if strings.HasPrefix(mount.Mountpoint, strings.TrimSuffix(dir, "/")+"/") {
			return Unsupported(fmt.Sprintf("the volume %s, which has %s at %s", source, kernelFiles, mount.Mountpoint),
				"mount only the folders that you need, or use the kitten class")
		}
	}
	return err
}

const kernelFiles = "part of the node's /proc, /sys or /dev"

func inspect(source string, file *unix.Stat_t, fileSystem *unix.Statfs_t) error {
	err := unix.Stat(source, file)
	if err == nil {
		err = unix.Statfs(source, fileSystem)
	}
	if err != nil {
		return fmt.Errorf("cannot use the volume %s: %w: create it on the node, or correct its path", source, err)
	}
	return nil
}
