package storage

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"skerry.io/skerry/rootfs/protocol"
)

func addLocal(path, option string) error {
	return new(Set).Add([]*protocol.Storage{{Driver: protocol.DriverLocal, MountPoint: path, Options: []string{option}}})
}

func TestLocal(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, addLocal(dir+"/a/b", "mode=0777"))
	require.NoError(t, addLocal(dir+"/a/b", "mode=0700"))
	info, err := os.Stat(dir + "/a/b")
	require.NoError(t, err)
	require.Equal(t, os.ModeDir|0o777, info.Mode())

	require.NoError(t, os.WriteFile(dir+"/file", nil, 0o644))
	require.NoError(t, addLocal(dir+"/file", "mode=0777"))

	require.NoError(t, os.Symlink("a", dir+"/link"))
	require.ErrorContains(t, addLocal(dir+"/link/b", "mode=0777"), "is a symbolic link")
	require.ErrorContains(t, addLocal(dir+"/c", "mode=rwx"), "not an octal mode")
	require.ErrorContains(t, addLocal("relative", "mode=0777"), "must be absolute")
}

func TestUnknownDriver(t *testing.T) {
	require.ErrorContains(t, new(Set).Add([]*protocol.Storage{{Driver: "blk", MountPoint: t.TempDir()}}), `its driver is "blk"`)
}
