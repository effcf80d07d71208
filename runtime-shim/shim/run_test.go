package shim

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPodsContainerJoinsItsSandboxsShimWhileThatListens(t *testing.T) {
	t.Chdir(t.TempDir())
	socket, err := filepath.Abs("s")
	require.NoError(t, err)
	for name, text := range map[string]string{
		"sandbox/bootstrap.json": `{"address": "unix://` + socket + `"}`,
		"main/config.json": `{"process": {"args": ["sh"]}, "root": {}, "linux": {}, "annotations":
			{"io.kubernetes.cri.container-type": "container", "io.kubernetes.cri.sandbox-id": "sandbox"}}`,
	} {
		require.NoError(t, os.Mkdir(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	t.Chdir("main")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	require.Equal(t, "unix://"+socket, sandboxShim("k8s.io"))
	require.Empty(t, sandboxShim("default"))
	require.NoError(t, listener.Close())
	require.Empty(t, sandboxShim("k8s.io"))
}

func TestTheClassFollowsTheNameAndSurvivesStart(t *testing.T) {
	require.Equal(t, "palacios", chooseClass("/usr/bin/containerd-shim-palacios-v2").name)
	t.Setenv(classVariable, "palacios")
	require.Equal(t, "palacios", chooseClass("/usr/bin/containerd-shim-kitten-v2").name)
	require.Equal(t, "kitten", chooseClass("/usr/bin/containerd-shim-kitten-v2").name)
}
