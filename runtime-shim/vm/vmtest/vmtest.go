// Package vmtest sets up what tests of a VM's host side need, in namespaces of their own.
package vmtest

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"skerry.io/skerry/runtime-shim/vm/namespace"
)

const isolatedVariable = "SKERRY_TEST_ISOLATED"

// Main runs a package's tests in new mount and network namespaces, so that they cannot touch the machine's.
func Main(m *testing.M) {
	if os.Geteuid() != 0 || os.Getenv(isolatedVariable) != "" {
		os.Exit(m.Run())
	}
	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Env = append(os.Environ(), isolatedVariable+"=1")
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	// Go also makes every mount private.
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
	if err := again.Run(); err != nil {
		_, _ = os.Stderr.WriteString(err.Error() + "\n")
		os.Exit(1)
	}
}

// NeedRoot skips a test that mounts, or makes namespaces, unless it can.
func NeedRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("this test makes mounts, namespaces and cgroups: run it as root")
	}
}

// NewNetwork returns an empty network namespace that lasts as long as the test.
func NewNetwork(t *testing.T) *namespace.Namespace {
	t.Helper()
	NeedRoot(t)
	netns, err := namespace.New(namespace.Network)
	require.NoError(t, err)
	t.Cleanup(func() { _ = netns.Close() })
	return netns
}

// Shell runs a script in a namespace until a command fails, and returns its output.
func Shell(t *testing.T, in *namespace.Namespace, script string) string {
	t.Helper()
	var out []byte
	err := in.Do(func() (err error) {
		out, err = exec.Command("sh", "-ec", script).CombinedOutput()
		return err
	})
	require.NoError(t, err, "%s\n%s", script, out)
	return strings.TrimSpace(string(out))
}
