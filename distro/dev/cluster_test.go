package dev

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skerry.io/skerry/distro/nodeconfig"
)

func TestClusterNameStaysInsideTheCache(t *testing.T) {
	t.Setenv("SKERRY_CACHE", t.TempDir())
	for name, message := range map[string]string{"..": "only letters", "a/b": "only letters", strings.Repeat("a", 100): "too long"} {
		t.Setenv(clusterVariable, name)
		_, err := selectedCluster()
		expectError(t, name, err, message)
	}
}

func TestStateOfAnotherVersionIsRefusedButCanBeRemoved(t *testing.T) {
	t.Setenv("SKERRY_CACHE", t.TempDir())
	t.Setenv(clusterVariable, "a")
	c, err := selectedCluster()
	if err != nil {
		t.Fatal(err)
	}
	if err := writeFiles(c.dir, map[string][]byte{stateFile: []byte(`{"version": 2}`)}); err != nil {
		t.Fatal(err)
	}
	_, err = storedCluster()
	expectError(t, "version 2", err, "another version")
	if err := c.down(); err != nil {
		t.Fatal(err)
	}
	_, err = storedCluster()
	expectError(t, "after down", err, "is not running")
}

func TestBootStateTellsSlowFromFailed(t *testing.T) {
	for console, want := range map[string]string{
		"":                                     "waiting",
		"init: boot failed: cannot res":        "waiting",
		"init: boot failed: cannot rest\r\n":   "failed",
		"[1.0] Kernel panic - not syncing\n":   "failed",
		"init: a\ninit: the node is ready\r\n": "ready",
	} {
		got, err := "ready", bootState(console, false)
		if _, isFatal := errors.AsType[fatal](err); isFatal {
			got = "failed"
		} else if err != nil {
			got = "waiting"
		}
		if got != want {
			t.Errorf("%q: %s, want %s", console, got, want)
		}
	}
}

func TestOnlyASilentInitIsAStall(t *testing.T) {
	for console, want := range map[string]bool{
		"[1.0] mtrr: inconsistent settings\r\n":     true,
		"[1.0] Kernel panic - not syncing\n":        false,
		"init: mount the file systems (0.13 s)\r\n": false,
	} {
		if err := bootState(console, true); errors.Is(err, errStalled) != want {
			t.Errorf("%q: %v", console, err)
		}
	}
}

func TestNodesAreReadyOnlyWithTheirWholePool(t *testing.T) {
	const ready = `{"items": [{"metadata": {"name": "node1"}, "spec": {}, "status": {
		"conditions": [{"type": "DiskPressure", "status": "False"}, {"type": "Ready", "status": "True"}],
		"allocatable": {"skerry.io/cores": "2", "skerry.io/memory-blocks": "1k"}}}]}`
	s := spec{Nodes: 1, Pool: nodeconfig.Pool{Cores: 2, Memory: 1000 * nodeconfig.BlockSize}}
	if err := s.nodesReady([]byte(ready)); err != nil {
		t.Error(err)
	}
	for _, change := range [][3]string{
		{`"True"`, `"Unknown"`, "not Ready"},
		{`"spec": {}`, `"spec": {"taints": [{"key": "not-ready"}]}`, "taint"},
		{`"2"`, `"1"`, "skerry.io/cores"},
		{`"1k"`, `"0"`, "skerry.io/memory-blocks"},
		{`"items"`, `"none"`, "0 of 1 nodes"},
	} {
		expectError(t, change[1], s.nodesReady([]byte(strings.Replace(ready, change[0], change[1], 1))), change[2])
	}
}

func TestIssuedCertificateServesOnlyItsAddress(t *testing.T) {
	ca, err := newAuthority()
	if err != nil {
		t.Fatal(err)
	}
	identity, err := ca.issue("user", "group", hostAddress)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(identity, identity)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.pem())
	for address, valid := range map[string]bool{hostAddress.String(): true, uplinkGateway.String(): false} {
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: address}); (err == nil) != valid {
			t.Errorf("for %s: %v", address, err)
		}
	}
}

func TestInterruptsAreCountedOnceAndExceptionsNever(t *testing.T) {
	const (
		timer     = "Servicing hardware INT=0xec\n    1: v=ec e=0000 i=0 cpl=3 IP=0033:401000\nRAX=0000000000000000\n"
		nmi       = "    2: v=02 e=0000 i=0 cpl=0 IP=0010:ffffffff81000000\n"
		pageFault = "check_exception old: 0xffffffff new 0xe\n    3: v=0e e=0006 i=0 cpl=3 IP=0033:401000\n"
	)
	path := filepath.Join(t.TempDir(), "log-1")
	marks := architectures["amd64"].interruptMarks
	if count, err := countMarks(path, 0, marks); count != 0 || err != nil {
		t.Errorf("without a log: %d, %v", count, err)
	}
	if err := os.WriteFile(path, fmt.Append(nil, timer, timer, pageFault, nmi, timer), 0o600); err != nil {
		t.Fatal(err)
	}
	if count, err := countMarks(path, int64(len(timer)), marks); count != 3 || err != nil {
		t.Errorf("got %d, %v; want 3", count, err)
	}
}

func TestConsoleDetachKeyIsNotTyped(t *testing.T) {
	var typed strings.Builder
	typeUntilDetach(&typed, strings.NewReader("ls\r\x1dreboot\r"))
	if typed.String() != "ls\r" {
		t.Errorf("typed %q", typed.String())
	}
}
