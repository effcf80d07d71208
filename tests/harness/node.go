package harness

import (
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Node is a test's handle on the cluster's node. Its methods fail that test.
type Node struct{ t testing.TB }

// For returns a handle for a subtest.
func (*Node) For(t testing.TB) *Node { return &Node{t} }

// Dev starts a "skerry dev" command.
func (n *Node) Dev(args ...string) *Process {
	n.t.Helper()
	return startDev(n.t, nil, 0, args...)
}

// Feed starts a "skerry dev" command that reads a text.
func (n *Node) Feed(input string, args ...string) *Process {
	n.t.Helper()
	return startDev(n.t, strings.NewReader(input), 0, args...)
}

// Post sends a body from the cluster's network, where pod addresses are routable.
func (n *Node) Post(url, body string) *Process {
	n.t.Helper()
	// A build for another architecture keeps this machine's BusyBox under a second name.
	base := map[string]string{"amd64": "base", "arm64": "base-amd64"}[Arch()]
	return n.Dev("host", "--", Built(base+"/bin/busybox"), "wget", "-q", "-Y", "off", "-O", "-", "--post-data", body, url)
}

// Exec starts a command on the node.
func (n *Node) Exec(args ...string) *Process {
	n.t.Helper()
	return n.Dev(append([]string{"exec", "--"}, args...)...)
}

// Sh runs a script on the node, which must succeed, and returns its trimmed output.
func (n *Node) Sh(script string, args ...string) string {
	n.t.Helper()
	return strings.TrimSpace(n.Exec(append([]string{"sh", "-ec", script, "sh"}, args...)...).Output())
}

// Number runs a script that prints one integer.
func (n *Node) Number(script string, args ...string) int64 {
	n.t.Helper()
	return Decode[int64](n.t, n.Sh(script, args...))
}

// Undo runs a script when the test ends.
func (n *Node) Undo(script string, args ...string) {
	n.t.Cleanup(func() { n.Sh(script, args...) })
}

// Write replaces a file on the node in one step.
func (n *Node) Write(name string, content io.Reader) {
	n.t.Helper()
	const script = `mkdir -p "$(dirname "$1")"; cat >"$1.new"; chmod 755 "$1.new"; mv "$1.new" "$1"`
	startDev(n.t, content, 0, "exec", "--", "sh", "-ec", script, "sh", name).Output()
}

// Upload copies a build output to the node, and returns its path there.
func (n *Node) Upload(built string) string {
	n.t.Helper()
	file, err := os.Open(Built(built))
	if err != nil {
		n.t.Fatalf("%v; 'make test-parts' builds it", err)
	}
	defer file.Close()
	name := path.Join("/tmp/uploads", built)
	n.Write(name, file)
	return name
}

// The calls that make the fault-injecting co-kernel fail, as arguments of "probe call".
const (
	Panic           = "0x5ce0:1"
	Hang            = "0x5ce0:2"
	KernelPageFault = "0x5ce0:3"
	// WriteOutsideGrant does nothing on a node without the monitor.
	WriteOutsideGrant = "0x5ce0:4"
)

// InjectFaults makes the test's enclaves boot the co-kernel that fails on request.
func (n *Node) InjectFaults() {
	n.t.Helper()
	n.Substitute("cokernel.img", "cokernel-faults.img", "", "")
}

// Substitute puts a build output in the place of a file in /usr/lib/skerry, until the test ends. The
// copy has every occurrence of one text replaced by another.
func (n *Node) Substitute(installed, built, text, replacement string) {
	n.t.Helper()
	content, err := os.ReadFile(Built(built))
	if err != nil || !strings.Contains(string(content), text) {
		n.t.Fatalf("%s must hold %q (%v); 'make test-parts' builds it", built, text, err)
	}
	upload, installed := path.Join("/tmp/uploads", built), path.Join("/usr/lib/skerry", installed)
	n.Write(upload, strings.NewReader(strings.ReplaceAll(string(content), text, replacement)))
	n.Sh(`mount --bind "$1" "$2"`, upload, installed)
	n.Undo(`umount -l "$1"`, installed)
}

// Restart ends one of the node's services, runs a script while it is down, and waits for init to start it again.
func (n *Node) Restart(service, meanwhile string) {
	n.t.Helper()
	n.Sh(`old=$(pidof "$1"); kill "$old"
		while [ -d "/proc/$old" ]; do usleep 20000; done
		eval "$2"
		until pidof "$1" && nerdctl version; do usleep 200000; done`, service, meanwhile)
}

// Interrupts returns what each CPU takes in a period, by the emulator's own count.
func (n *Node) Interrupts(seconds int) []int {
	n.t.Helper()
	return Decode[[]int](n.t, n.Dev("interrupts", "--json", "--seconds", strconv.Itoa(seconds)).Output())
}

// OnlineCPUs lists the CPUs that Linux runs on.
func (n *Node) OnlineCPUs() []int {
	n.t.Helper()
	return Decode[[]int](n.t, "["+n.Sh(`sed -n 's/^cpu\([0-9]\+\) .*/\1/p' /proc/stat | paste -sd,`)+"]")
}

// MemTotal is the memory that Linux counts as its own, in bytes.
func (n *Node) MemTotal() int64 {
	n.t.Helper()
	return n.Number(`awk '/^MemTotal:/ { print $2 }' /proc/meminfo`) * 1024
}

// inventory lists what a container could leave behind.
func (n *Node) inventory() []string {
	n.t.Helper()
	return strings.Split(n.Sh(`
		cat /proc/[0-9]*/stat 2>/dev/null | awk -v self=$$ '$1 != self && $4 != self && $1 != 2 && $4 != 2 { print "process", $1, $2 }'
		awk '{ print "mount", $2 }' /proc/mounts
		find /sys/fs/cgroup /run/containerd/io.containerd.runtime.v2.task -type d
		ls -d /sys/class/net/*
		awk '$1 == "skerry" { print "module references", $3 }' /proc/modules`), "\n")
}

// ExpectNoLeaks fails the test unless, at its end, the node has what it has now and the pool is idle.
func (n *Node) ExpectNoLeaks() {
	n.t.Helper()
	// The first container of a boot creates things that later ones share.
	n.Output(Runc, Probe("grant"))
	n.AwaitIdlePool()
	before, memTotal := n.inventory(), n.MemTotal()
	n.t.Cleanup(func() {
		n.AwaitIdlePool()
		Equal(n.t, "MemTotal", n.MemTotal(), memTotal)
		Eventually(n.t, func() error {
			if left := slices.DeleteFunc(n.inventory(), func(item string) bool { return slices.Contains(before, item) }); len(left) > 0 {
				return fmt.Errorf("left behind:\n%s", strings.Join(left, "\n"))
			}
			return nil
		})
	})
}
