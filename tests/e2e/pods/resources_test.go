//go:build e2e

package pods

import (
	"fmt"
	"slices"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestChartAddsTheClassAndAdvertisesThePool(t *testing.T) {
	n := cluster(t)
	h.Contains(t, n.Dev("helm", "list", "--all-namespaces", "--deployed").Output(), "skerry")
	h.Equal(t, "handler", n.Kubectl("get", "runtimeclass", "kitten", "--output", "jsonpath={.handler}"), "kitten")
	n.AwaitAllocatable(2, 16)

	// Nothing is counted both for Linux and for the pool.
	capacity := n.Resources().Capacity
	h.Equal(t, "CPUs for ordinary pods", capacity["cpu"], "2")
	h.Equal(t, "memory for ordinary pods", capacity["memory"], fmt.Sprint(n.MemTotal()/1024, "Ki"))
}

func TestExamplePodRuns(t *testing.T) {
	n := cluster(t)
	n.Dev("load", h.Built("pi.tar")).Output()
	n.Kubectl("apply", "--filename", h.Checkout("examples/pi/pod.yaml"))
	h.Contains(t, n.Adopt("pi").Output("pi"), "3.14159", "Skerry")
}

func TestTwoPodsRunOutsideLinuxAndAThirdWaits(t *testing.T) {
	n := cluster(t)
	volumes := controlVolume(n)
	first, second := n.NewPod(h.Kitten, volumes, job(h.Kitten, "first")), n.NewPod(h.Kitten, volumes, job(h.Kitten, "second"))
	first.AwaitLog("first", "ready")
	second.AwaitLog("second", "ready")

	status, online := n.Status(), n.OnlineCPUs()
	h.Equal(t, "enclaves", len(status.Enclaves), 2)
	var granted []int
	for _, enclave := range status.Enclaves {
		granted = append(granted, enclave.Cores...)
	}
	h.Equal(t, "Linux's and the enclaves' CPUs", slices.Sorted(slices.Values(slices.Concat(online, granted))), []int{0, 1, 2, 3})
	if sum := n.MemTotal() + status.Pool.MemoryBytes.Total; sum > 4096*h.MiB {
		t.Errorf("MemTotal and the pool add up to %d bytes, more than the node has", sum)
	}

	third := n.NewPod(h.Kitten, nil, h.PodContainer("main", "uname", "-v").Granted(h.Kitten, 1, 1))
	third.AwaitEvent("Insufficient " + h.Cores)
	h.Equal(t, "the third pod's phase", third.Status().Phase, "Pending")
	n.Sh(tell("first", "exit 0"))
	h.Contains(t, third.Output("main"), "Skerry")
	h.Equal(t, "the second pod's phase", second.Status().Phase, "Running")
}

func TestGrantIsExactWhateverTheNativeLimits(t *testing.T) {
	n := cluster(t)
	limited := func(container h.Object, cpu string, cores, blocks int) h.Pod {
		return n.NewPod(h.Kitten, nil, container.Limits(h.Object{"cpu": cpu, "memory": "64Mi", h.Cores: cores, h.Blocks: blocks}))
	}
	// A whole CPU makes the static CPU manager give the container a cpuset of its own.
	grant := h.Decode[h.Grant](t, limited(probe("grant"), "1", 2, 3).Output("main"))
	h.Equal(t, "grant", grant.Is(2, 3*h.Block), nil)
	h.Equal(t, "nproc", limited(h.PodContainer("main", "nproc"), "300m", 2, 1).Output("main"), "2\n")

	filler, spinner := limited(probe("hold", "110"), "300m", 1, 1), limited(probe("spin"), "200m", 1, 1)
	filler.AwaitLog("main", "ready")
	spinner.AwaitLog("main", "ready")
	// Only an interrupt could hold the spinner to its quota.
	counts := n.Interrupts(2)
	for _, cpu := range n.Status().Pool.CPUs {
		h.Equal(t, fmt.Sprint("interrupts on CPU ", cpu), counts[cpu], 0)
	}
}

func TestDockerStyleRunIsWithheldFromTheKubelet(t *testing.T) {
	n := cluster(t)
	n.AwaitIdlePool()
	c := n.StartReady(h.Kitten, h.Probe("signals").With("--memory 256m"))
	n.AwaitAllocatable(1, 14)
	n.Stop(c, "TERM")
	n.AwaitAllocatable(2, 16)
}

func TestPodResubmittedAfterAForcedDeleteStartsAndSeesZeros(t *testing.T) {
	n := cluster(t)
	// The pod takes the whole pool, so its successor gets the same cores and memory.
	manifest := h.PodManifest(h.Kitten, "resubmitted", nil, probe("hold", "256").Granted(h.Kitten, 2, 16))
	n.Submit(manifest).AwaitLog("main", "ready")
	old := n.OnlyEnclave()
	n.Kubectl("delete", "pod", "resubmitted", "--force", "--grace-period", "0")
	n.Submit(manifest).AwaitLog("main", "ready")
	if n.OnlyEnclave().ID == old.ID {
		t.Error("the first enclave is still there")
	}
}
