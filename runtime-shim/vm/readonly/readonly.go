// Package readonly opens files of the node for a process that must not change them.
package readonly

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Open returns a descriptor on a read-only copy of the file's mount. With an ordinary one, the file's owner
// could change its mode, or reopen it for writing through /proc. A device can still be written to.
func Open(path string, flags int) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return -1, err
	}
	return unix.Open(fmt.Sprintf("/proc/self/fd/%d", tree), flags|unix.O_CLOEXEC, 0)
}
