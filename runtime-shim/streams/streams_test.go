package streams

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/stdio"
	"github.com/stretchr/testify/require"
)

func open(t *testing.T, uri string) (*Set, error) {
	return Open(namespaces.WithNamespace(t.Context(), "default"), "id", stdio.Stdio{Stdout: uri, Stderr: uri})
}

func logger(t *testing.T, script string) string {
	path := filepath.Join(t.TempDir(), "logger")
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\ntrap '' TERM\nexec 5>&-\n"+script), 0o755))
	return "binary://" + path
}

func TestLogURIsGetBothStreams(t *testing.T) {
	dir := t.TempDir()
	for name, uri := range map[string]string{
		"new/file": "file://" + dir + "/new/file",
		"logged":   logger(t, "{ /bin/cat <&3; /bin/cat <&4; } >"+dir+"/logged"),
	} {
		s, err := open(t, uri)
		require.NoError(t, err)
		require.NoError(t, s.Output.Write(t.Context(), []byte("out ")))
		require.NoError(t, s.Errors.Write(t.Context(), []byte("err")))
		s.Output.Flush(t.Context())
		s.Release()
		logged, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Equal(t, "out err", string(logged))
	}
}

func TestADeadLoggerBlocksNothing(t *testing.T) {
	s, err := open(t, logger(t, "/bin/sleep 0.1"))
	require.NoError(t, err)
	defer s.Release()
	began := time.Now()
	require.ErrorContains(t, s.Output.Write(t.Context(), make([]byte, 1<<20)), "broken pipe")
	s.Output.Flush(t.Context())
	require.Less(t, time.Since(began), 10*time.Second)
}

func TestAnUnknownSchemeIsRefused(t *testing.T) {
	_, err := open(t, "pigeon://coop")
	require.ErrorContains(t, err, "unknown scheme")
}
