//go:build e2e

package containers

import (
	"strings"
	"syscall"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestCredentialsAndMountsHold(t *testing.T) {
	n := node(t)
	for name, test := range map[string]struct {
		flags string
		want  []string
	}{
		"unprivileged user": {
			"--user 1000:2000 --read-only --security-opt no-new-privileges",
			[]string{"uid 1000/1000, gid 2000/2000", "no new privileges 1", "write to the root: Read-only", "read root's file: Permission denied", "become root: Operation not permitted"},
		},
		"root without capabilities": {
			"--cap-drop ALL",
			[]string{"capabilities 0/0, permitted 0/0", "change the root: Operation not permitted", "raise a hard limit: Operation not permitted"},
		},
		"root with the usual capabilities": {
			"",
			[]string{"write to the root: ok", "change the root: ok", "noexec mount: Operation not permitted"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			n.SameAsRunc(t, h.Probe("privileges").With(test.flags), func(t *testing.T, r h.Result) {
				h.Equal(t, "exit code with "+r.Stderr, r.Code, 0)
				h.Contains(t, r.Stdout, test.want...)
			})
		})
	}
}

func TestSeccompProfileHoldsForLocalAndDelegatedCalls(t *testing.T) {
	n := node(t)
	n.Write("/tmp/seccomp.json", strings.NewReader(`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
		{"names": ["sched_yield", "umask"], "action": "SCMP_ACT_ERRNO", "errnoRet": 18},
		{"names": ["dup"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "value": 2, "op": "SCMP_CMP_EQ"}]},
		{"names": ["munlockall"], "action": "SCMP_ACT_KILL_PROCESS"}]}`))
	calls := h.Probe("call", "getpid", "sched_yield", "umask", "dup:1", "dup:2", "munlockall")
	n.SameAsRunc(t, calls.With("--security-opt seccomp=/tmp/seccomp.json"), func(t *testing.T, r h.Result) {
		h.Contains(t, r.Stdout, "getpid: ok", "sched_yield: Cross-device link", "umask: Cross-device link", "dup: ok", "dup: Operation not permitted")
		h.Equal(t, "exit code", r.Code, 128+int(syscall.SIGSYS))
	})
}

func TestContainerReachesNeitherThePoolNorANeighbour(t *testing.T) {
	n := node(t)
	device := strings.Split(n.Sh(`cat /sys/class/misc/skerry/dev`), ":")
	n.UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		neighbour := n.StartReady(runtime, h.Probe("hold", "16"))
		h.Equal(t, "what the container found", n.Output(runtime, h.Probe("reach", device[0], device[1])), ""+
			"open the pool: No such file or directory\n"+
			"open the pool through its own node: Operation not permitted\n"+
			"holds the pool: no\n"+
			"send the neighbour's address: Bad address\n"+
			"read it through /proc: I/O error\n"+
			"its own page there holds: 0\n")
		h.Equal(t, "the neighbour", n.Stop(neighbour, "TERM"), h.Result{Stdout: "ready\nintact\n"})
	})
}
