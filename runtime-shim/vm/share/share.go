// Package share gathers the files that a guest may see below one folder.
//
// The folder has its content only in a mount namespace of its own, which ends with the program. To the
// rest of the node it is always empty, so removing it, even after a crash, cannot reach a user's files.
package share

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/vm/namespace"
)

const restricted = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// Share is a read-only folder of bind mounts, which propagate to the copies of its namespace.
type Share struct {
	Dir       string
	Namespace *namespace.Namespace

	mu sync.Mutex
	// names is the only writable way into the folder, so nobody else can put a link in a mount's way.
	// It is nil once the share is closed. Guarded by mu.
	names *os.Root
}

// New makes a share at an absolute path, which must not exist.
func New(dir string) (*Share, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	mounts, err := namespace.New(namespace.Mount)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	s := &Share{Dir: dir, Namespace: mounts}
	if err := mounts.Do(s.mountFolder); err != nil {
		if s.names != nil {
			err = errors.Join(err, s.names.Close())
		}
		return nil, errors.Join(fmt.Errorf("cannot make the VM's share: %w", err), mounts.Close(), os.Remove(dir))
	}
	return s, nil
}

func (s *Share) mountFolder() (err error) {
	// What the node unmounts goes from here too, and nothing that is mounted here goes to the node.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if err := unix.Mount("share", s.Dir, "tmpfs", restricted, "mode=0755"); err != nil {
		return err
	}
	if s.names, err = os.OpenRoot(s.Dir); err != nil {
		return err
	}
	for _, flags := range []uintptr{unix.MS_BIND, unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | restricted, unix.MS_SHARED} {
		if err := unix.Mount(s.Dir, s.Dir, "", flags, ""); err != nil {
			return err
		}
	}
	return nil
}

// Add binds a file or a folder, with the mounts that are below it now, to a new name.
func (s *Share) Add(name, source string, readOnly bool) error {
	if err := s.add(name, source, readOnly); err != nil {
		return fmt.Errorf("cannot share %s with the VM: %w", source, err)
	}
	return nil
}

func (s *Share) add(name, source string, readOnly bool) error {
	if err := checkName(name); err != nil {
		return err
	}
	tree, err := cloneTree(source, readOnly)
	if err != nil {
		return err
	}
	defer tree.Close()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		return fs.ErrClosed
	}
	if err := s.makeMountPoint(name, tree); err != nil {
		return err
	}
	err = s.Namespace.Do(func() error {
		return unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, filepath.Join(s.Dir, name), unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
	if err != nil {
		return errors.Join(err, s.names.Remove(name))
	}
	return nil
}

func checkName(name string) error {
	if name == "." || !filepath.IsLocal(name) || name != filepath.Base(name) {
		return fmt.Errorf("%q is not a plain file name", name)
	}
	return nil
}

// cloneTree sets the flags while the copy is detached, because a later change would not propagate.
// The copy is private: else unmounting it would unmount what is below the source, and a mount that
// the node made there later would arrive without the flags.
func cloneTree(source string, readOnly bool) (*os.File, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return nil, err
	}
	tree := os.NewFile(uintptr(fd), source)
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSUID, Propagation: unix.MS_PRIVATE}
	if readOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes); err != nil {
		return nil, errors.Join(err, tree.Close())
	}
	return tree, nil
}

func (s *Share) makeMountPoint(name string, tree *os.File) error {
	info, err := tree.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return s.names.Mkdir(name, 0)
	}
	file, err := s.names.OpenFile(name, os.O_CREATE|os.O_EXCL, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// Remove undoes Add. It does nothing for a name that is not shared.
func (s *Share) Remove(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		return nil
	}
	// When a name goes, Linux detaches what other namespaces have mounted on it: the share's, and every copy.
	if err := s.names.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot take %s from the VM: %w", name, err)
	}
	return nil
}

// Close detaches all of the share, in the copies of its namespace too.
func (s *Share) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		return nil
	}
	err := errors.Join(s.names.Close(), s.Namespace.Close())
	s.names = nil
	if removal := os.Remove(s.Dir); !errors.Is(removal, fs.ErrNotExist) {
		err = errors.Join(err, removal)
	}
	return err
}
