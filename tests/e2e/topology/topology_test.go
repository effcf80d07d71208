//go:build e2e && full

// Package topology tests a node with two NUMA nodes, each of two cores with two threads.
package topology

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

var machine = []string{"--cpus", "8", "--smt", "--numa", "2"}

// cluster leaves Linux only its boot core. The pool has CPU 2 on node 0, and CPUs 4 and 6 on node 1.
func cluster(t *testing.T) *h.Node {
	t.Helper()
	return h.Up(t, slices.Concat(machine, []string{"--pool-cores", "3", "--pool-memory", "1536MiB"})...)
}

func TestPoolHoldsWholeCores(t *testing.T) {
	n := cluster(t)
	h.Equal(t, "the pool's CPUs", n.Status().Pool.CPUs, []int{2, 4, 6})
	h.Equal(t, "Linux's CPUs", n.OnlineCPUs(), []int{0, 1})
	n.AwaitAllocatable(3, 12)
	h.Refused(t, n.Exec("sh", "-c", "echo 1 >/sys/devices/system/cpu/cpu5/online").Wait())
	h.Refused(t, n.Run(h.Kitten, h.Probe("grant").With("--cpus 4")), "the whole pool has 3 cores")
}

func TestEnclaveSeesOneNodeAndNoSiblings(t *testing.T) {
	n := cluster(t)
	const script = `cd /sys/devices/system; nproc; cat node/online node/node0/cpulist cpu/cpu*/topology/thread_siblings_list
		cat cpu/cpu*/cache/index0/shared_cpu_list /sys/fs/cgroup/cpuset.mems.effective`
	h.Equal(t, "view", n.Output(h.Kitten, h.Program("sh", "-ec", script).With("--cpus 3")), "3\n0\n0-2\n0\n1\n2\n0\n1\n2\n0\n")
	n.AwaitIdlePool()
	n.AwaitAllocatable(3, 12)
}

func TestRunTakesTheNodeThatHasRoom(t *testing.T) {
	n := cluster(t)
	c := n.StartReady(h.Kitten, h.Probe("signals").With("--cpus 2"))
	h.Equal(t, "cores", n.OnlyEnclave().Cores, []int{4, 6})
	n.Stop(c, "TERM")
	n.AwaitIdlePool()
	n.AwaitAllocatable(3, 12)
}

// nodesOf reads, from the kubelet's own record, the NUMA nodes of each resource that a pod was given.
func nodesOf(t *testing.T, n *h.Node, pod h.Pod) map[string][]string {
	t.Helper()
	type entry struct {
		PodUID, ResourceName string
		DeviceIDs            map[string][]string
	}
	record := h.Decode[struct {
		Data struct{ PodDeviceEntries []entry }
	}](t, n.Sh(`cat /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint`))
	uid := n.Kubectl("get", "pod", pod.Name, "--output", "jsonpath={.metadata.uid}")
	nodes := map[string][]string{}
	for _, e := range record.Data.PodDeviceEntries {
		if e.PodUID == uid {
			nodes[e.ResourceName] = slices.Sorted(maps.Keys(e.DeviceIDs))
		}
	}
	return nodes
}

// The kubelet asks for a container's two resources in either order, so one round could pass by luck.
func TestPodsGetCoresAndMemoryOfOneNode(t *testing.T) {
	for round := range 3 {
		t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			n := cluster(t)
			n.AwaitIdlePool()
			for _, want := range []struct {
				cores int
				node  string
			}{{2, "1"}, {1, "0"}} {
				pod := n.NewPod(h.Kitten, nil, h.PodContainer("main", "probe", "signals").Granted(h.Kitten, want.cores, 2))
				pod.AwaitLog("main", "ready")
				h.Equal(t, "NUMA nodes", nodesOf(t, n, pod), map[string][]string{h.Cores: {want.node}, h.Blocks: {want.node}})
			}
		})
	}
}

func TestReservationSplitsNoCore(t *testing.T) {
	n := h.Up(t, slices.Concat(machine, []string{"--no-kubernetes", "--pool-cores", "0"})...)
	reserve := func(cpus string) h.Result {
		return n.Exec("skerry", "pool", "reserve", "--memory", "128MiB", "--cpus", cpus).Wait()
	}
	h.Refused(t, reserve("1"), "boot core")
	h.Refused(t, reserve("4,5"), "named twice")
	h.Equal(t, "online CPUs", len(n.OnlineCPUs()), 8)

	n.Spoil()
	h.Equal(t, "exit code", reserve("5").Code, 0)
	h.Equal(t, "the pool's CPUs", n.Status().Pool.CPUs, []int{4})
	h.Equal(t, "online CPUs", n.OnlineCPUs(), []int{0, 1, 2, 3, 6, 7})
}
