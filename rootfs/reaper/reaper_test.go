package reaper

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var theReaper = Start()

func shell(script string) (int, error) {
	return syscall.ForkExec("/bin/sh", []string{"sh", "-c", script}, nil)
}

func TestExitBeforeThePidIsKnown(t *testing.T) {
	p, err := theReaper.Adopt(func() (int, error) {
		pid, err := shell("exit 7")
		require.NoError(t, err)
		require.Eventually(t, func() bool { return unix.Kill(pid, 0) != nil }, time.Minute, time.Millisecond)
		return pid, nil
	})
	require.NoError(t, err)
	require.Equal(t, 7, p.Wait())
}

func TestSignal(t *testing.T) {
	p, err := theReaper.Adopt(func() (int, error) { return shell("exec /bin/sleep 60") })
	require.NoError(t, err)
	require.NoError(t, p.Signal(unix.SIGTERM))
	require.Equal(t, 143, p.Wait())
	require.ErrorIs(t, p.Signal(unix.SIGTERM), os.ErrProcessDone)
}
