//go:build e2e && full

package containers

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

const vmCrashed = "the VM crashed: "

// The misdeeds that only one architecture has.
var (
	archUnknowns = map[string][]string{"amd64": {"port"}}
	archEndings  = map[string]map[string]string{"amd64": {"triple-fault": "triple fault"}}
)

// besideANeighbour runs each test beside a second guest. That one must stay well, and the pool must get back all else.
func besideANeighbour(t *testing.T, tests map[string]func(*testing.T, *h.Node)) {
	n := h.Up(t, "--no-kubernetes", "--cpus", "5", "--pool-cores", "3")
	// The first container on a network leaves its bridge, under any runtime.
	n.Output(h.Runc, h.Program("busybox", "true").With("--net bridge"))
	n.ExpectNoLeaks()
	n.Sh(`mkdir -p /tmp/theirs; touch /tmp/theirs/marker-theirs`)
	neighbour := n.StartReady(h.Palacios, h.Probe("hold", "16").With("--memory 256m --volume /tmp/theirs:/theirs"))
	whole := n.Status().Pool
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			n := n.For(t)
			t.Cleanup(func() {
				if t.Failed() {
					n.LogEnclaves()
				}
			})
			test(t, n)
			h.Eventually(t, func() error {
				if pool := n.Status().Pool; pool.Cores != whole.Cores || pool.MemoryBytes != whole.MemoryBytes {
					return fmt.Errorf("the pool is %+v, and was %+v", pool, whole)
				}
				return nil
			})
			h.Equal(t, "the neighbour has ended", neighbour.Ended(), false)
		})
	}
	h.Equal(t, "the neighbour's files", n.Exec("nerdctl", "exec", neighbour.Name, "busybox", "ls", "/theirs").Output(), "marker-theirs\n")
	h.Equal(t, "the neighbour", n.Stop(neighbour, "TERM"), h.Result{Stdout: "ready\nintact\n"})
}

// culprit is a guest of two cores that may load tests/programs/guest.
func culprit(command ...string) h.Container {
	return h.Program(command...).With("--cpus 2 --memory 256m --cap-add SYS_MODULE")
}

// misbehave returns when the guest is about to load the module with these parameters.
func misbehave(n *h.Node, parameters, flags string) h.Running {
	// In the pause, the word gets out of a guest that is about to die.
	return n.StartReady(h.Palacios, culprit("sh", "-c", "echo ready; sleep 1; busybox insmod /misdeed.ko "+parameters).With(flags))
}

// newestGuest is the culprit.
func newestGuest(n *h.Node) (newest h.Enclave) {
	for _, enclave := range n.Status().Enclaves {
		if enclave.ID > newest.ID {
			newest = enclave
		}
	}
	return newest
}

func TestPalaciosEndsAGuestThatDiesWithItsReason(t *testing.T) {
	reasons := map[string]string{
		"outside":   "outside its memory",
		"panic":     "the guest panicked: on request",
		"power-off": "the guest turned itself off",
		"reset":     "the guest reset itself",
	}
	maps.Copy(reasons, archEndings[h.Arch()])
	tests := map[string]func(*testing.T, *h.Node){"spin": testSpinningGuestIsRemoved}
	for deed, reason := range reasons {
		tests[deed] = func(t *testing.T, n *h.Node) {
			c := misbehave(n, "deed="+deed, "")
			start := time.Now().Add(time.Second)
			h.Refused(t, c.Wait(), vmCrashed, reason)
			expectWithin(t, noticeLimit, start)
		}
	}
	besideANeighbour(t, tests)
}

func testSpinningGuestIsRemoved(t *testing.T, n *h.Node) {
	c := misbehave(n, "deed=spin", "")
	time.Sleep(5 * time.Second)
	h.Equal(t, "the hung container has ended", c.Ended(), false)
	start := time.Now()
	r := n.Stop(c, "KILL")
	expectWithin(t, noticeLimit, start)
	h.Equal(t, "exit code", r.Code, 137)
	h.Contains(t, r.Stderr, vmCrashed)
}

func TestPalaciosContainsBadInput(t *testing.T) {
	tests := map[string]func(*testing.T, *h.Node){
		"unknown requests": testUnknownRequestsFailAndAreCounted,
		"back ends":        testBackEndsAreConfinedAndMissed,
		// The guest can spare this device.
		"rings of the network": func(t *testing.T, n *h.Node) {
			h.Equal(t, "result", misbehave(n, "deed=rings device=1", "--net bridge").Wait(), h.Result{Stdout: "ready\n"})
		},
	}
	for name, virtioID := range map[string]int{"disk": 2, "sockets": 19, "files": 26} {
		tests["rings of the "+name] = func(t *testing.T, n *h.Node) { testBadRingsOfAVitalDevice(t, n, virtioID) }
	}
	besideANeighbour(t, tests)
}

// Each deed has the name of its exit.
func testUnknownRequestsFailAndAreCounted(t *testing.T, n *h.Node) {
	const times = 1000
	c := n.StartReady(h.Palacios, culprit("probe", "signals"))
	for _, deed := range append([]string{"register", "hypercall"}, archUnknowns[h.Arch()]...) {
		before := newestGuest(n).Exits[deed]
		n.Exec("nerdctl", "exec", c.Name, "sh", "-ec", fmt.Sprintf("insmod /misdeed.ko deed=%s times=%d; rmmod misdeed", deed, times)).Output()
		if counted := newestGuest(n).Exits[deed] - before; counted < times {
			t.Errorf("%d exits for a %s were counted, of at least %d", counted, deed, times)
		}
	}
	h.Equal(t, "result", n.Stop(c, "TERM"), h.Result{Stdout: "ready\nsignal 15\n", Code: 7})
}

// Without the device the container may finish, fail or hang, but it must be removable.
func testBadRingsOfAVitalDevice(t *testing.T, n *h.Node, virtioID int) {
	c := misbehave(n, fmt.Sprint("deed=rings device=", virtioID), "")
	id := newestGuest(n).Name
	h.Eventually(t, func() error {
		if log := n.Exec("skerry", "log", id).Output(); !c.Ended() && !strings.Contains(log, "the rings have ended") {
			return errors.New("the guest has neither ended nor got through the rings:\n" + log)
		}
		return nil
	})
	n.Exec("nerdctl", "kill", c.Name).Wait()
	r := c.Wait()
	t.Log(r)
	log := n.Exec("skerry", "log", id).Output()
	h.Contains(t, log, "misdeed: chain_in_a_loop")
	// The shim may end a guest sooner, if it has lost the agent.
	if strings.Contains(log, "the rings have ended") {
		h.Contains(t, log, "the rings have ended with error 0")
	}
	h.Equal(t, "the back ends have failed", strings.Contains(r.Stderr, "back ends have ended"), false)
}

func testBackEndsAreConfinedAndMissed(t *testing.T, n *h.Node) {
	n.Sh(`mkdir -p /tmp/own; touch /tmp/own/marker-own /tmp/marker-node`)
	c := n.StartReady(h.Palacios, h.Probe("signals").With("--memory 256m --volume /tmp/own:/own"))
	pid := backEnds(n, c)
	h.Equal(t, "the threads' state", n.Sh(`grep -hE '^(NoNewPrivs|Seccomp):' /proc/$1/task/*/status | sort -u`, pid), "NoNewPrivs:\t1\nSeccomp:\t2")
	// A capability counts only in its own user namespace, and in those below it.
	h.Equal(t, "namespaces shared with the node", n.Sh(`for kind in user mnt pid net ipc uts; do
		own=$(readlink /proc/$1/ns/$kind); [ "$own" != "$(readlink /proc/1/ns/$kind)" ] || echo $kind; done`, pid), "")
	h.Equal(t, "the markers in their root", n.Sh(`find /proc/$1/root/ -name 'marker-*' | sed 's|.*/||'`, pid), "marker-own")

	start := time.Now()
	n.Sh(`kill -KILL "$1"`, pid)
	h.Refused(t, c.Wait(), vmCrashed, "back ends")
	expectWithin(t, noticeLimit, start)
}
