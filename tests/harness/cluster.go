// Package harness drives an emulated cluster through bin/skerry, as a user would.
//
// A test binary runs one cluster at a time. Tests that ask for the same flags share it, so each
// must leave it as it found it. A cluster that a failed test has spoiled is replaced.
package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"skerry.io/skerry/distro/nodeconfig"
)

var clusterName = fmt.Sprintf("test-%d", os.Getpid())

// running describes the cluster that is up, or is nil.
var running *cluster

type cluster struct {
	flags   []string
	images  map[Image]bool
	spoiled bool
}

// Main runs a package's tests, and stops the cluster after them.
func Main(m *testing.M) {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-interrupted
		downForGood("the tests were interrupted")
		os.Exit(1)
	}()
	// A reader that goes away, as head does, must not end us before the cluster is down.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	defer down()
	m.Run()
}

// Checkout returns the path of a file in the source tree.
func Checkout(name string) string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(dir, name)
}

// Arch is the architecture of the nodes under test.
func Arch() string { return cmp.Or(os.Getenv("ARCH"), "amd64") }

// Built returns the path of a build output.
func Built(name string) string { return Checkout(filepath.Join("build", Arch(), name)) }

// emulatorFile returns the path of a file of the first node's emulator.
func emulatorFile(name string) string {
	return filepath.Join(os.Getenv("SKERRY_CACHE"), "clusters", clusterName, "node1", name)
}

// Up returns the node of a cluster that "dev up" started with these flags.
func Up(t testing.TB, flags ...string) *Node {
	t.Helper()
	if running == nil || running.spoiled || !slices.Equal(running.flags, flags) {
		boot(t, flags)
	}
	n := &Node{t}
	t.Cleanup(func() {
		if t.Failed() {
			n.diagnose()
		}
	})
	return n
}

// UpGuestNode is Up for the small node that has tests/programs/run-guest.
func UpGuestNode(t testing.TB, flags ...string) *Node {
	t.Helper()
	return Up(t, slices.Concat([]string{"--no-kubernetes", "--memory", "2GiB", "--root-image", Built("tests/guest-node.img")}, flags)...)
}

func boot(t testing.TB, flags []string) {
	t.Helper()
	running = nil
	down()
	stopBeforeTimeout(t)
	args := append([]string{"up"}, flags...)
	if !slices.Contains(flags, "--arch") {
		args = append(args, "--arch", Arch())
	}
	if output, err := up(args); err != nil {
		// The next boot replaces the log. A kernel that is stuck repeats itself, so the start says most.
		console, _ := devCommand(context.Background(), "console").Output()
		t.Fatalf("skerry dev %s: %v: %s\nthe console:\n%.40000s", strings.Join(args, " "), err, output, console)
	}
	running = &cluster{flags: flags, images: map[Image]bool{}}
}

// Spoil says that the test ruins the node, so the next one needs another.
func (*Node) Spoil() { running.spoiled = true }

// diagnose logs the node's last words, and gives up on a cluster that may mislead later tests.
func (n *Node) diagnose() {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	console, _ := devCommand(ctx, "console").Output()
	if _, sinceBoot, _ := strings.Cut(string(console), nodeconfig.ReadyMessage); strings.TrimSpace(sinceBoot) != "" {
		n.t.Logf("the console since the boot:%s", sinceBoot)
	}
	n.LogEnclaves()
	n.Spoil()
}

// LogEnclaves logs the pool, the logs of the newest enclaves, and the last complaints of containerd and its shims.
func (n *Node) LogEnclaves() {
	n.t.Helper()
	// An enclave has the name of its shim. The small node has no containerd.
	report, _ := n.Inspect(`log=/var/log/containerd.log
		[ -e $log ] || exit 0
		grep -E 'level=(warning|error|fatal)|^panic' $log | tail -n 15 | cut -c1-600
		for id in $(sed -n 's/.*connecting to shim \([0-9a-f]*\).*/\1/p' $log | tail -n 3); do
			skerry log "$id" 2>/dev/null | tail -n 60 | sed "1i the log of enclave $id:"
		done
		skerry status --json | tr -s ' \n' ' '`)
	n.t.Log(report)
}
