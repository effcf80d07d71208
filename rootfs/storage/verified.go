package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/containerd/errdefs"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/verity"
)

// MountRoot mounts a container's verified root, if it has one among its storages. What the container
// writes there stays in memory. Only the first call of release has an effect.
func MountRoot(storages []*protocol.Storage) (release func() error, err error) {
	index := slices.IndexFunc(storages, (*protocol.Storage).IsVerified)
	if index < 0 {
		return func() error { return nil }, nil
	}
	storage := storages[index]
	root, err := storage.Root()
	if err != nil {
		return nil, errdefs.ErrInvalidArgument.WithMessage(err.Error())
	}
	dir := filepath.Dir(storage.MountPoint)
	if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o700), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	if err := unix.Mount("changes", dir, "tmpfs", 0, "mode=0700"); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	// This takes along the mounts below, and with them the devices.
	release = sync.OnceValue(func() error { return errors.Join(unix.Unmount(dir, unix.MNT_DETACH), os.Remove(dir)) })
	if err := mountLayers(storage.Source, root, storage.MountPoint); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot mount the verified root: %w", err), release())
	}
	return release, nil
}

func mountLayers(image string, root verity.Root, target string) error {
	beside := func(name string) string { return filepath.Join(filepath.Dir(target), name) }
	lower, upper, work := beside("lower"), beside("upper"), beside("work")
	for _, dir := range []string{lower, upper, work, target} {
		if err := makeFolder(dir, 0o755); err != nil {
			return err
		}
	}
	loop, err := attachLoop(image)
	if err != nil {
		return err
	}
	defer loop.Close()
	err = withVerity(loop.Name(), root, func(device string) error {
		err := unix.Mount(device, lower, "ext4", unix.MS_RDONLY, "")
		if errors.Is(err, unix.EIO) {
			return fmt.Errorf("%w: the node's copy of the image does not have the hash %s", err, root)
		}
		return err
	})
	if err != nil {
		return err
	}
	return unix.Mount("root", target, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", lower, upper, work))
}
