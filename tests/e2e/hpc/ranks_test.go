//go:build e2e

package hpc

import (
	"fmt"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestRanksBindToTheGrantedCores(t *testing.T) {
	// As in a pod, there is no seccomp profile. nerdctl's forbids set_mempolicy, so mpirun would warn under runc too.
	binding := job(mpi, "/workloads/binding.sh").With("--security-opt seccomp=unconfined")
	t.Run("as many as Linux has", func(t *testing.T) {
		prints(t, binding, "2 cores", "0x00000001", "0x00000002")
	})
	t.Run("fewer", func(t *testing.T) {
		node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
			oneCore := map[h.Runtime]string{h.Runc: "--cpuset-cpus 0", h.Class(): "--cpus 1"}[runtime]
			h.Equal(t, "result", run(t, n, runtime, binding.With(oneCore)), h.Result{Stdout: "1 cores\n0x00000001\n"})
		})
	})
	t.Run("more", func(t *testing.T) {
		r := run(t, node(t), h.Class(), binding.With("--cpus 3"))
		h.Equal(t, "result", r, h.Result{Stdout: "3 cores\n0x00000001\n0x00000002\n0x00000004\n"})
	})
}

func TestEightRanksShareTheirLibraries(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		ranks := job(science, "mpirun", "--oversubscribe", "-n", "8", "python3", "/workloads/libraries.py", string(runtime))
		bytes := h.Decode[struct{ Ranks, Libraries, FirstRank, OtherRanks int }](t, run(t, n, runtime, ranks).Stdout)
		t.Logf("%+v", bytes)
		h.Equal(t, "ranks", bytes.Ranks, 8)
		// Linux may have the files cached already. A new enclave has not, so it shows that a copy is noticed.
		if runtime != h.Runc && bytes.FirstRank < bytes.Libraries/4 {
			t.Error("free memory does not show the first rank's copy")
		}
		if bytes.OtherRanks > bytes.Libraries/8 {
			t.Error("the other ranks took more than their page tables need")
		}
	})
}

func TestComputingRanksTakeNoInterrupt(t *testing.T) {
	n := node(t)
	// A thread of mpirun wakes every 2 s. The ranks have cores of their own only if it has a third.
	compute := job(science, "mpirun", "-n", "2", "--bind-to", "core", "python3", "/workloads/compute.py").With("--cpus 3")
	ranks := start(t, n, h.Kitten, compute)
	ranks.Await("ready\n")

	// Open MPI maps files in /tmp shared. The first writeback of a page that a rank has written costs
	// that rank an interrupt. Later ones must not. The pause lets mpirun's thread move to the idle core.
	n.Sh("sync; sleep 3")
	before := n.OnlyEnclave()
	const seconds = 10
	writeback := n.Exec("sh", "-c", "sleep 3; sync")
	counts := n.Interrupts(seconds)
	writeback.Output()
	t.Logf("interrupts of each CPU: %v", counts)
	if counts[0] == 0 {
		t.Error("the emulator counts no interrupt even on Linux's CPU")
	}
	for _, cpu := range before.Cores[:2] {
		h.Equal(t, fmt.Sprintf("interrupts of CPU %d", cpu), counts[cpu], 0)
	}

	// One busy core could not account for this much.
	if busy := n.OnlyEnclave().Counters.BusyNanoseconds - before.Counters.BusyNanoseconds; busy < 2*seconds*1e9 {
		t.Errorf("the two cores computed for only %d ns", busy)
	}
	r := n.Stop(ranks, "USR1")
	h.Equal(t, "exit code after "+r.Stderr, r.Code, 0)
	h.Equal(t, "output", r.Stdout, "ready\n2 ranks stopped\n")
}
