package guestspec

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/bundle"
)

// Volumes in memory are the guest's own: processes map them to talk to each other, and the pod's grant pays for them.

// podShm returns the node's folder that containerd means to be the /dev/shm of a pod's containers, or "".
func podShm(sandbox *specs.Spec) string {
	for _, m := range sandbox.Mounts {
		if m.Destination == "/dev/shm" && isBind(m) && bundle.MayBeInPod(sandbox.Annotations) {
			return m.Source
		}
	}
	return ""
}

const emptyDirs = "volumes/kubernetes.io~empty-dir"

// kubeletVolume matches a pod's folder, and then the name of an emptyDir or of the volume of a subPath.
var kubeletVolume = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.*/pods/[^/]+)/(?:` + emptyDirs + `/([^/]+)|volume-subpaths/([^/]+)/[^/]+/\d+)$`)
})

// memoryVolume returns nothing unless the source is an emptyDir with the medium Memory, or a subPath of one.
// The last storage is where the source lies in the guest.
func memoryVolume(source string) ([]*protocol.Storage, error) {
	parts := kubeletVolume().FindStringSubmatch(source)
	if parts == nil {
		return nil, nil
	}
	name := parts[2] + parts[3]
	volume := path.Join(parts[1], emptyDirs, name)
	if !isTmpfsRoot(volume) {
		return nil, nil
	}
	whole, err := tmpfsLike(volume, path.Join(protocol.EphemeralDir, name))
	if err != nil || source == volume {
		return []*protocol.Storage{whole}, err
	}
	// The kubelet has bound the subPath here, so the mount table has its name.
	bound, err := mount.Lookup(source)
	if err != nil {
		return nil, err
	}
	mode := slices.DeleteFunc(slices.Clone(whole.Options), func(option string) bool { return !strings.HasPrefix(option, "mode=") })
	return []*protocol.Storage{whole, protocol.Folder(path.Join(whole.MountPoint, bound.Root), mode...)}, nil
}

// isTmpfsRoot is false of an emptyDir on "disk" where all the kubelet's files are in memory.
func isTmpfsRoot(dir string) bool {
	var (
		own, parent unix.Stat_t
		fileSystem  unix.Statfs_t
	)
	return inspect(dir, &own, &fileSystem) == nil && fileSystem.Type == unix.TMPFS_MAGIC &&
		unix.Stat(path.Dir(dir), &parent) == nil && own.Dev != parent.Dev
}

// tmpfsLike describes a tmpfs in the guest with the size, owner and mode of one on the node.
func tmpfsLike(source, mountPoint string, options ...string) (*protocol.Storage, error) {
	var (
		root       unix.Stat_t
		fileSystem unix.Statfs_t
	)
	err := inspect(source, &root, &fileSystem)
	options = append(options, fmt.Sprintf("size=%d", fileSystem.Blocks*uint64(fileSystem.Bsize)),
		fmt.Sprintf("mode=%o", root.Mode&^unix.S_IFMT), fmt.Sprintf("uid=%d", root.Uid), fmt.Sprintf("gid=%d", root.Gid))
	return protocol.InMemory(mountPoint, options...), err
}
