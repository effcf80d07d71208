package share

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/vm/child"
	"skerry.io/skerry/runtime-shim/vm/vmtest"
)

func TestMain(m *testing.M) { vmtest.Main(m) }

// newShare also returns the folder as a process sees it that was started like the back ends.
func newShare(t *testing.T) (s *Share, seen string) {
	vmtest.NeedRoot(t)
	s, err := New(filepath.Join(t.TempDir(), "share"))
	require.NoError(t, err)
	command := exec.Command("sleep", "600")
	root := []syscall.SysProcIDMap{{Size: 1}}
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, UidMappings: root, GidMappings: root}
	viewer, err := child.Start(s.Namespace, command)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, viewer.Kill())
		require.NoError(t, s.Close())
	})
	return s, fmt.Sprintf("/proc/%d/root%s", viewer.Pid(), s.Dir)
}

// newVolume returns a shared mount, as a node's are, that holds file and below/file on a second mount.
func newVolume(t *testing.T) string {
	volume := t.TempDir()
	for _, dir := range []string{volume, volume + "/below"} {
		require.NoError(t, os.MkdirAll(dir, 0o755))
		require.NoError(t, unix.Mount("volume", dir, "tmpfs", 0, ""))
		require.NoError(t, unix.Mount("", dir, "", unix.MS_SHARED, ""))
		require.NoError(t, os.WriteFile(dir+"/file", []byte("data"), 0o644))
	}
	t.Cleanup(func() { require.NoError(t, unix.Unmount(volume, unix.MNT_DETACH)) })
	return volume
}

func TestReadOnlyHoldsAtEveryDepth(t *testing.T) {
	s, seen := newShare(t)
	volume := newVolume(t)
	require.NoError(t, s.Add("folder", volume, true))
	require.NoError(t, s.Add("single", volume+"/file", true))
	require.NoError(t, s.Add("writable", volume, false))

	for _, name := range []string{"folder/file", "folder/below/file", "single"} {
		require.FileExists(t, filepath.Join(seen, name))
		require.ErrorIs(t, os.WriteFile(filepath.Join(seen, name), nil, 0), unix.EROFS, name)
	}
	require.ErrorIs(t, os.Symlink("/", seen+"/link"), unix.EROFS)
	require.NoError(t, os.WriteFile(seen+"/writable/below/new", nil, 0o644))
	require.FileExists(t, volume+"/below/new")
}

func TestNoRemovalReachesAVolume(t *testing.T) {
	for name, remove := range map[string]func(*Share) error{
		"one name":   func(s *Share) error { return s.Remove("volume") },
		"the share":  (*Share).Close,
		"from above": func(s *Share) error { return os.RemoveAll(filepath.Dir(s.Dir)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, seen := newShare(t)
			volume := newVolume(t)
			require.NoError(t, s.Add("volume", volume, false))
			require.FileExists(t, seen+"/volume/below/file")

			require.NoError(t, remove(s))
			require.NoError(t, remove(s))
			require.NoDirExists(t, seen+"/volume")
			require.FileExists(t, volume+"/file")
			require.FileExists(t, volume+"/below/file")
		})
	}
}

func TestARemovedNameHasNoMountAndCanBeUsedAgain(t *testing.T) {
	s, seen := newShare(t)
	volume := newVolume(t)
	require.NoError(t, s.Add("name", volume, false))
	require.ErrorIs(t, s.Add("name", volume, false), fs.ErrExist)
	require.NoError(t, s.Remove("name"))
	require.NotContains(t, vmtest.Shell(t, s.Namespace, "cat /proc/self/mountinfo"), s.Dir+"/name")
	require.NoError(t, s.Add("name", volume+"/file", false))
	require.FileExists(t, seen+"/name")
	require.NoError(t, s.Remove("name"))
	require.FileExists(t, volume+"/file")
}

func TestBadRequests(t *testing.T) {
	s, _ := newShare(t)
	for _, name := range []string{"", ".", "..", "a/b", "/a"} {
		require.ErrorContains(t, s.Add(name, t.TempDir(), false), "not a plain file name")
		require.ErrorContains(t, s.Remove(name), "not a plain file name")
	}
	require.ErrorIs(t, s.Add("name", t.TempDir()+"/missing", false), fs.ErrNotExist)
	require.NoError(t, s.Close())
	require.ErrorIs(t, s.Add("name", t.TempDir(), false), fs.ErrClosed)
}
