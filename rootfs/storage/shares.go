package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Shares counts the containers that use each name in the node's shared folder. The back ends hold a
// root or a volume open on the node for as long as the guest has a mount or a cached name of it.
type Shares struct {
	Dir string

	mu    sync.Mutex
	users map[string]int // by path
}

// Hold takes a container's root and volumes. Only the first call of release has an effect.
func (s *Shares) Hold(spec *specs.Spec) (release func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == nil {
		s.users = map[string]int{}
	}
	var held []string
	for _, mount := range append([]specs.Mount{{Source: spec.Root.Path}}, spec.Mounts...) {
		if path := mount.Source; filepath.Dir(path) == s.Dir {
			// This makes Linux mount a shared folder here, for all containers. Each would otherwise get
			// a mount with inodes of its own. runc reports a path that is missing.
			_ = unix.Statfs(path, &unix.Statfs_t{})
			s.users[path]++
			held = append(held, path)
		}
	}
	return sync.OnceValue(func() error { return s.release(held) })
}

func (s *Shares) release(held []string) (err error) {
	if len(held) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range held {
		if s.users[path]--; s.users[path] > 0 {
			continue
		}
		delete(s.users, path)
		// A file is no mount, and the node may have taken the name away already.
		failure := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if failure != nil && !errors.Is(failure, unix.EINVAL) && !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, fmt.Errorf("cannot detach %s: %w", path, failure))
		}
	}
	return errors.Join(err, forgetNames(s.Dir))
}

// forgetNames drops one file system's unused names from the cache, which Linux does on any reconfiguration.
func forgetNames(mountPoint string) error {
	fd, err := unix.Fspick(unix.AT_FDCWD, mountPoint, unix.FSPICK_CLOEXEC)
	if err == nil {
		err = errors.Join(unix.FsconfigReconfigure(fd), unix.Close(fd))
	}
	if err != nil {
		return fmt.Errorf("cannot drop the cached names of %s: %w", mountPoint, err)
	}
	return nil
}
