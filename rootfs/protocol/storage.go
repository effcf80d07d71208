package protocol

import (
	"path"
	"strings"

	"skerry.io/skerry/rootfs/verity"
)

// SharedFolder is the storage in which a guest finds the node's files.
func SharedFolder(options ...string) *Storage {
	return &Storage{Driver: DriverVirtioFS, Source: ShareTag, Fstype: "virtiofs", MountPoint: ShareDir, Options: append(options, "nodev")}
}

// InMemory is a new tmpfs.
func InMemory(mountPoint string, options ...string) *Storage {
	return &Storage{Driver: DriverEphemeral, Source: "tmpfs", Fstype: "tmpfs", MountPoint: mountPoint, Options: options}
}

// Folder is one that is made if it is missing.
func Folder(path string, options ...string) *Storage {
	return &Storage{Driver: DriverLocal, Source: DriverLocal, Fstype: DriverLocal, MountPoint: path, Options: options}
}

// VerifiedRoot is a container's root, from an ext4 image in the shared folder.
func VerifiedRoot(container, image string, root verity.Root) *Storage {
	return &Storage{
		Driver: DriverVerity, Source: image, Fstype: "ext4", Options: []string{root.String()},
		MountPoint: path.Join("/run/kata-containers/roots", container, "rootfs"),
	}
}

// IsVerified is true of the result of VerifiedRoot.
func (s *Storage) IsVerified() bool { return s.GetDriver() == DriverVerity }

// Root returns what VerifiedRoot was given.
func (s *Storage) Root() (root verity.Root, err error) {
	err = root.UnmarshalText([]byte(strings.Join(s.GetOptions(), ",")))
	return root, err
}
