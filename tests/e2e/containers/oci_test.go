//go:build e2e && full

package containers

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

// withHooks gives a container OCI hooks, through a CDI device. Each runs the script with its name as $0.
func withHooks(t *testing.T, n *h.Node, c h.Container, script string, names ...string) h.Container {
	t.Helper()
	var hooks []h.Object
	for _, name := range names {
		hooks = append(hooks, h.Object{"hookName": name, "path": "/bin/sh", "args": []string{"sh", "-c", script, name}})
	}
	spec, err := json.Marshal(h.Object{
		"cdiVersion": "0.6.0", "kind": "test.example/hooks",
		"devices": []h.Object{{"name": "all", "containerEdits": h.Object{"hooks": hooks}}},
	})
	h.Equal(t, "error", err, nil)
	n.Write("/var/run/cdi/hooks.json", strings.NewReader(string(spec)))
	n.Undo(`rm /var/run/cdi/hooks.json`)
	return c.With("--device test.example/hooks=all")
}

func TestHooksRunInOrderWithTheContainersState(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		n.Sh(`rm -rf /tmp/hooks; mkdir /tmp/hooks`)
		c := h.Program("sh", "-c", `until grep -q poststart /tmp/hooks/log; do sleep 0.1; done; echo program >>/tmp/hooks/log`)
		const hook = `echo "$0 $(grep -o '"status":"[a-z]*"' | cut -d'"' -f4)" >>/tmp/hooks/log`
		n.Output(runtime, withHooks(t, n, c.With("--volume /tmp/hooks:/tmp/hooks"), hook,
			"createRuntime", "createContainer", "startContainer", "poststart", "poststop"))
		// runc runs poststart as soon as it has created the container, which is earlier than the specification says.
		log := n.Sh(`sed 's/^poststart .*/poststart/' /tmp/hooks/log`)
		log = strings.Replace(log, "poststart\nstartContainer created", "startContainer created\npoststart", 1)
		h.Equal(t, "log", log, "createRuntime creating\ncreateContainer creating\nstartContainer created\npoststart\nprogram\npoststop stopped")
	})
}

func TestFailingHookRefusesTheContainer(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		c := withHooks(t, n, h.Probe("grant"), `echo no licence >&2; exit 1`, "createRuntime")
		h.Refused(t, n.Run(runtime, c), "no licence")
		n.AwaitIdlePool()
	})
}

func TestResourceLimitsHold(t *testing.T) {
	const script = `exec 2>/dev/null; ulimit -n; ulimit -Hn; ulimit -s; ulimit -t
		(exec 63</dev/null); echo $?
		(exec 64</dev/null) || echo too many files
		(ulimit -n 129) || echo above the hard limit
		dd if=/dev/zero of=/tmp/large bs=4096 count=3; echo $?; wc -c </tmp/large
		probe spin; echo $?`
	// runc's own start counts against the CPU limit, and takes over 2 s in an emulated guest.
	limits := "--ulimit nofile=64:128 --ulimit stack=1048576 --ulimit fsize=8192 --ulimit cpu=5:60 --ulimit core=0"
	node(t).SameAsRunc(t, h.Program("sh", "-c", script).With(limits),
		prints("64\n128\n1024\n5\n0\ntoo many files\nabove the hard limit\n153\n8192\nready\n152\n"))
}

func TestSharedMemorySizeFollowsTheFlag(t *testing.T) {
	c := h.Program("sh", "-c", `dd if=/dev/zero of=/dev/shm/large bs=1M count=9 2>&1 | grep -o 'No space'; wc -c </dev/shm/large`)
	node(t).SameAsRunc(t, c.With("--shm-size 8m"), prints("No space\n8388608\n"))
}

// usage is what containerd reports of a container.
type usage struct {
	CPU struct {
		Microseconds int64 `json:"usage_usec"`
	}
	Memory struct{ Usage int64 }
}

// computing returns the share of a core that a container uses over two seconds.
func computing(t *testing.T, n *h.Node, id string) (cores float64, memory int64) {
	t.Helper()
	read := func() (usage, time.Time) {
		return h.Decode[usage](t, n.Exec("ctr", "--namespace", "k8s.io", "task", "metrics", "--format", "json", id).Output()), time.Now()
	}
	before, start := read()
	time.Sleep(2 * time.Second)
	after, end := read()
	return float64(after.CPU.Microseconds-before.CPU.Microseconds) / float64(end.Sub(start).Microseconds()), after.Memory.Usage
}

func TestStatisticsFollowExecPauseAndResume(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		c := n.StartReady(runtime, h.Probe("hold", "100").With("--cpus 2"))
		id := n.Sh(`nerdctl ps --quiet --no-trunc --filter "name=^$1$"`, c.Name)
		expect := func(state string, least, most float64) {
			t.Helper()
			h.Within(t, 20*time.Second, func() error {
				cores, memory := computing(t, n, id)
				if cores < least || cores > most || memory < 100*h.MiB || memory > 140*h.MiB {
					return fmt.Errorf("%s, the container uses %.2f cores and %d bytes", state, cores, memory)
				}
				return nil
			})
		}
		expect("asleep", 0, 0.02)
		// The process that computes is the child of an added one.
		n.Exec("nerdctl", "exec", id, "sh", "-c", "probe spin; true").Await("ready")
		expect("computing", 0.7, 1.3)
		n.Exec("nerdctl", "pause", id).Output()
		expect("paused", 0, 0.02)
		n.Exec("nerdctl", "unpause", id).Output()
		expect("resumed", 0.7, 1.3)
		h.Equal(t, "exit code, after a check of its memory", n.Stop(c, "TERM").Code, 0)
	})
}
