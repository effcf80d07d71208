package storage

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAShareIsDetachedWithItsLastUser(t *testing.T) {
	const marker = "SKERRY_TEST_SHARE"
	dir := os.Getenv(marker)
	if dir == "" {
		again := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), marker+"="+t.TempDir())
		again.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := again.CombinedOutput()
		require.NoError(t, err, string(output))
		return
	}
	for _, name := range []string{"", "/root1", "/root2", "/volume", "/volume/below"} {
		require.NoError(t, os.MkdirAll(dir+name, 0o755))
		require.NoError(t, unix.Mount("tmpfs", dir+name, "tmpfs", 0, ""))
		require.NoError(t, os.WriteFile(dir+name+"/file", nil, 0o644))
	}
	shares := Shares{Dir: dir}
	mounts := []specs.Mount{{Source: dir + "/volume"}, {Source: dir + "/file"}, {Source: dir + "/gone"}, {Source: "proc"}}
	first := shares.Hold(&specs.Spec{Root: &specs.Root{Path: dir + "/root1"}, Mounts: mounts})
	second := shares.Hold(&specs.Spec{Root: &specs.Root{Path: dir + "/root2"}, Mounts: mounts})

	require.NoError(t, first())
	require.NoError(t, first())
	require.NoFileExists(t, dir+"/root1/file")
	require.FileExists(t, dir+"/root2/file")
	require.FileExists(t, dir+"/volume/file")
	require.NoError(t, second())
	require.NoFileExists(t, dir+"/volume/file")
	require.Empty(t, shares.users)
}
