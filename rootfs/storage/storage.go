// Package storage provides the file systems from which containers get their roots and volumes.
package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
)

var mountFlags = map[string]uintptr{
	"rw":          0,
	"ro":          unix.MS_RDONLY,
	"nodev":       unix.MS_NODEV,
	"noexec":      unix.MS_NOEXEC,
	"nosuid":      unix.MS_NOSUID,
	"nosymfollow": unix.MS_NOSYMFOLLOW,
}

// Set is what a sandbox has mounted. It is not safe for concurrent use.
type Set struct {
	mounted []string
}

// Add provides the storages, in order. One that is there already keeps its files.
func (s *Set) Add(storages []*protocol.Storage) error {
	for _, storage := range storages {
		if err := s.add(storage); err != nil {
			return fmt.Errorf("cannot provide the storage %q: %w", storage.MountPoint, err)
		}
	}
	return nil
}

func (s *Set) add(storage *protocol.Storage) error {
	if !filepath.IsAbs(storage.MountPoint) {
		return errdefs.ErrInvalidArgument.WithMessage("its path must be absolute")
	}
	target := filepath.Clean(storage.MountPoint)
	switch storage.Driver {
	case protocol.DriverVirtioFS, protocol.DriverEphemeral:
		return s.mount(storage, target)
	case protocol.DriverVerity:
		return nil // It is MountRoot's.
	case protocol.DriverLocal:
		mode, err := folderMode(storage.Options)
		if err != nil {
			return err
		}
		return makeFolder(target, mode)
	}
	return errdefs.ErrInvalidArgument.WithMessage(fmt.Sprintf("its driver is %q, and not virtio-fs, ephemeral, local or dm-verity", storage.Driver))
}

func (s *Set) mount(storage *protocol.Storage, target string) error {
	if slices.Contains(s.mounted, target) {
		return nil
	}
	var flags uintptr
	var data []string
	for _, option := range storage.Options {
		if flag, ok := mountFlags[option]; ok {
			flags |= flag
		} else {
			data = append(data, option)
		}
	}
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(storage.Source, target, storage.Fstype, flags, strings.Join(data, ",")); err != nil {
		return fmt.Errorf("mount %s (%s) with %q: %w", storage.Source, storage.Fstype, storage.Options, err)
	}
	s.mounted = append(s.mounted, target)
	return nil
}

// Release writes out and unmounts everything.
func (s *Set) Release() (err error) {
	for _, target := range slices.Backward(s.mounted) {
		if failure := unix.Unmount(target, 0); failure != nil {
			err = errors.Join(err, fmt.Errorf("cannot unmount %s: %w", target, failure))
		}
	}
	s.mounted = nil
	return err
}

func folderMode(options []string) (uint32, error) {
	for _, option := range options {
		if digits, ok := strings.CutPrefix(option, "mode="); ok {
			mode, err := strconv.ParseUint(digits, 8, 12)
			if err != nil {
				return 0, errdefs.ErrInvalidArgument.WithMessage(fmt.Sprintf("%q is not an octal mode", digits))
			}
			return uint32(mode), nil
		}
	}
	return 0o755, nil
}

// makeFolder makes what is missing of a path. It refuses links, with which an earlier container
// could lead a subPath out of its volume.
func makeFolder(path string, mode uint32) error {
	if parent := filepath.Dir(path); parent != path {
		if err := makeFolder(parent, mode); err != nil {
			return err
		}
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.Mkdir(path, 0o700); err != nil {
			return err
		}
		return unix.Chmod(path, mode)
	}
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return errdefs.ErrInvalidArgument.WithMessage(path + " is a symbolic link; name what it leads to")
	}
	return err
}
