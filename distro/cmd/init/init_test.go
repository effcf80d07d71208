package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/distro/nodeconfig"
)

// A process has room for only one reaper.
var children = newSupervisor()

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatal("timed out waiting for " + what)
		}
	}
}

func pidsIn(path string) (pids []int) {
	text, _ := os.ReadFile(path)
	for field := range strings.FieldsSeq(string(text)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestFailedCommandIsReportedWithItsOutput(t *testing.T) {
	err := children.run("/bin/sh", "-c", "echo $((6 * 7)) >&2; exit 3")
	if err == nil || !strings.HasSuffix(err.Error(), "exit status 3: 42") {
		t.Errorf("got %v", err)
	}
}

func TestOrphansAreReaped(t *testing.T) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	record := filepath.Join(t.TempDir(), "pid")
	if err := children.run("/bin/sh", "-c", "sleep 0.1 & echo $! >"+record); err != nil {
		t.Fatal(err)
	}
	orphan := pidsIn(record)[0]
	eventually(t, "the zombie to go", func() bool { return syscall.Kill(orphan, 0) != nil })
}

func TestKilledServiceComesBack(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	children.keepRunning(log, "/bin/sh", "-c", "echo $$; exec sleep 60")
	for run := range 2 {
		eventually(t, "the service", func() bool { return len(pidsIn(log)) > run })
		if run == 1 {
			children.stopRestarting()
		}
		if err := syscall.Kill(pidsIn(log)[run], syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRestartsSlowDownUntilAServiceLasts(t *testing.T) {
	var delay time.Duration
	for _, want := range []time.Duration{250, 500, 1000, 2000, 4000, 8000, 8000} {
		if delay = restartDelay(delay, time.Second); delay != want*time.Millisecond {
			t.Fatalf("delay %s, want %d ms", delay, want)
		}
	}
	if delay = restartDelay(delay, time.Minute); delay != shortestDelay {
		t.Errorf("after a long run, the delay is %s", delay)
	}
}

func TestNetworkFollowsTheConfiguration(t *testing.T) {
	config, err := nodeconfig.Load("../../nodeconfig/testdata/node.yaml")
	if err != nil {
		t.Fatal(err)
	}
	commands := networkCommands(config)
	for _, want := range []string{"/bin/ip route add default via 10.0.0.1", "/bin/ip route add 10.244.2.0/24 via 10.0.0.12"} {
		if !slices.Contains(commands, want) {
			t.Errorf("%q is not in %q", want, commands)
		}
	}
	const podNetwork = "/etc/cni/net.d/10-pods.conflist"
	if text := networkFiles(config)[podNetwork]; !json.Valid([]byte(text)) || !strings.Contains(text, `"10.244.1.0/24"`) {
		t.Errorf("the pods' network is %s", text)
	}
	config.Kubernetes = nil
	if _, found := networkFiles(config)[podNetwork]; found {
		t.Error("a node without Kubernetes has a network for pods")
	}
}
