//go:build e2e

package containers

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// bareNode starts without the modules, and its test may load any.
func bareNode(t *testing.T) *h.Node {
	t.Helper()
	const unload = `[ ! -e /dev/xpmem ] || rmmod xemem; [ ! -e /dev/skerry ] || rmmod skerry`
	n := h.Up(t, "--no-kubernetes", "--pool-cores", "0")
	n.Sh(unload)
	n.Undo(unload)
	return n
}

func loadModule(n *h.Node) { n.Sh(`insmod /usr/lib/skerry/skerry.ko`) }

// expectUnusable wants the same diagnosis from a run and from "skerry check".
func expectUnusable(t *testing.T, n *h.Node, cause, fix string) {
	t.Helper()
	h.Refused(t, n.Run(h.Kitten, h.Probe("grant")), cause, fix)
	h.Refused(t, n.Exec("skerry", "check").Wait(), cause, fix)
}

func TestReservationTakesAllOrNothing(t *testing.T) {
	n := bareNode(t)
	cpus, memTotal := n.OnlineCPUs(), n.MemTotal()
	expectUntouched := func() {
		t.Helper()
		h.Equal(t, "online CPUs", n.OnlineCPUs(), cpus)
		h.Equal(t, "MemTotal", n.MemTotal(), memTotal)
	}
	loadModule(n)
	for request, phrases := range map[string][]string{
		"--cores 4 --memory 128MiB": {"asked for 4 cores", "found 3"},
		"--cores 1 --memory 4GiB":   {"asked for 4096 MiB", "found"},
		"--cpus 0 --memory 128MiB":  {"boot core", "choose another"},
	} {
		h.Refused(t, n.Exec("sh", "-c", "skerry pool reserve "+request).Wait(), phrases...)
		expectUntouched()
	}

	n.Sh(`skerry pool reserve --cores 3 --memory 1GiB`)
	h.Equal(t, "online CPUs", n.OnlineCPUs(), []int{0})
	h.Equal(t, "what MemTotal lost", memTotal-n.MemTotal(), 1024*h.MiB)
	grant := h.Decode[h.Grant](t, n.Output(h.Kitten, h.Probe("grant").With("--memory 1g")))
	h.Equal(t, "grant", grant.Is(1, 1024*h.MiB), nil)

	n.AwaitIdlePool()
	n.Sh(`rmmod skerry`)
	expectUntouched()
}

func TestMissingModuleIsNamed(t *testing.T) {
	expectUnusable(t, bareNode(t), "skerry.ko is not loaded", "insmod")
}

func TestMissingPoolIsNamed(t *testing.T) {
	n := bareNode(t)
	loadModule(n)
	expectUnusable(t, n, "no pool is reserved", "skerry pool reserve")
}

func TestModuleOfAnotherABIVersionIsRefused(t *testing.T) {
	n := bareNode(t)
	n.Sh(`insmod "$1"`, n.Upload("other-abi/skerry.ko"))
	expectUnusable(t, n, "ABI version 999", "one Skerry release")
}
