//go:build e2e

package containers

import (
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

// noticeLimit is how soon a failed enclave must be reported or removed.
const noticeLimit = 10 * time.Second

func injectFault(n *h.Node, fault string) h.Running {
	c := n.Start(h.Kitten, h.Program("sh", "-c", "uname -n; exec probe call "+fault).With("--cpus 2 --security-opt seccomp=unconfined"))
	c.Await("calling")
	return c
}

func expectWithin(t *testing.T, limit time.Duration, start time.Time) {
	t.Helper()
	if took := time.Since(start); took > limit {
		t.Errorf("that took %s, more than %s", took, limit)
	}
}

// expectUsablePool runs a program on every core of the pool.
func expectUsablePool(t *testing.T, n *h.Node) {
	t.Helper()
	n.AwaitIdlePool()
	h.AllPassed(t, n.Run(h.Kitten, suite("musl-static", "threads/affinity").With("--cpus 2")))
}

func TestCrashedCoKernelIsReportedAndItsCoresReturn(t *testing.T) {
	for name, fault := range map[string]string{"panic": h.Panic, "page fault": h.KernelPageFault} {
		t.Run(name, func(t *testing.T) {
			n := node(t)
			n.InjectFaults()
			c := injectFault(n, fault)
			start := time.Now()
			result := c.Wait()
			h.Refused(t, result, "the enclave crashed: ")
			expectWithin(t, noticeLimit, start)
			// A container's host name is the start of its id.
			id, _, _ := strings.Cut(result.Stdout, "\n")
			h.HasBacktrace(t, n.Exec("skerry", "log", id).Output())
			expectUsablePool(t, n)
		})
	}
}

func TestEnclaveThatSpinsWithInterruptsOffIsRemoved(t *testing.T) {
	n := node(t)
	n.InjectFaults()
	c := injectFault(n, h.Hang)
	time.Sleep(time.Second)
	h.Equal(t, "the hung container has ended", c.Ended(), false)
	start := time.Now()
	h.Equal(t, "exit code", n.Stop(c, "KILL").Code, 137)
	expectWithin(t, noticeLimit, start)
	expectUsablePool(t, n)
}

// killed starts a container, kills the process that a script finds from the task's, and removes the rest.
func killed(t *testing.T, n *h.Node, runtime h.Runtime, victim string) {
	t.Helper()
	c := n.StartReady(runtime, h.Probe("spin"))
	n.Sh(`task=$(nerdctl inspect --format '{{.State.Pid}}' "$1"); kill -KILL `+victim, c.Name)
	h.Refused(t, c.Wait())
	n.Exec("nerdctl", "rm", "--force", c.Name).Wait()
}

// endings are the ways in which a container's life can go.
var endings = []func(*testing.T, *h.Node, h.Runtime){
	func(_ *testing.T, n *h.Node, runtime h.Runtime) {
		n.Output(runtime, h.Probe("grant").With("--cpus 2"))
	},
	func(t *testing.T, n *h.Node, runtime h.Runtime) {
		h.Refused(t, n.Run(runtime, h.Program("no-such-program")), "not found")
	},
	func(t *testing.T, n *h.Node, runtime h.Runtime) {
		killed(t, n, runtime, `"$(awk '/^PPid:/ { print $2 }' "/proc/$task/status")"`)
	},
	func(t *testing.T, n *h.Node, runtime h.Runtime) { killed(t, n, runtime, `"$task"`) },
	func(t *testing.T, n *h.Node, runtime h.Runtime) {
		h.Equal(t, "exit code without memory", n.Run(runtime, h.Probe("exhaust").With("--memory 128m")).Code, 137)
	},
}

func runMixedCycles(t *testing.T, n *h.Node, runtime h.Runtime, cycles int) {
	n.ExpectNoLeaks()
	for cycle := 0; cycle < cycles && !t.Failed(); cycle++ {
		endings[cycle%len(endings)](t, n, runtime)
	}
}

func TestMixedEndingsLeaveNothingBehind(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		runMixedCycles(t, n, runtime, len(endings))
	})
}
