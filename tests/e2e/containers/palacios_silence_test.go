//go:build e2e && full

package containers

import (
	"fmt"
	"maps"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

// The vectors of the interrupts that an x86-64 enclave causes itself.
const (
	timerVector = "0xec"
	peerVector  = "0xef"
)

// exitsDuring counts the exits of the only guest while a function runs.
func exitsDuring(n *h.Node, period func()) map[string]int {
	before := n.OnlyEnclave().Exits
	period()
	exits := n.OnlyEnclave().Exits
	for reason := range exits {
		exits[reason] -= before[reason]
	}
	return exits
}

// expectOwnInterruptsOnly asks the emulator. Its log tells the sources of interrupts apart only on x86-64.
func expectOwnInterruptsOnly(t *testing.T, n *h.Node, cores []int, seconds int) {
	t.Helper()
	if h.Arch() != "amd64" {
		t.Logf("interrupts from all sources, by CPU: %v", n.Interrupts(seconds))
		return
	}
	counts := n.InterruptsByVector(seconds)
	t.Logf("interrupts by CPU and vector: %v", counts)
	for _, cpu := range cores {
		if counts[cpu][timerVector] == 0 {
			t.Errorf("the emulator has not even seen the guest's timer on CPU %d", cpu)
		}
		maps.DeleteFunc(counts[cpu], func(vector string, _ int) bool { return vector == timerVector || vector == peerVector })
		h.Equal(t, fmt.Sprint("other interrupts on CPU ", cpu), counts[cpu], map[string]int{})
	}
}

func TestPalaciosComputesUndisturbedByTheNode(t *testing.T) {
	n := node(t)
	c := n.StartReady(h.Palacios, h.Probe("spin").With("--cpus 2 --memory 512m"))
	booted := n.OnlyEnclave()
	if booted.Exits["nodeInterrupt"] == 0 {
		t.Errorf("not even the boot's interrupts from the node are counted: %v", booted.Exits)
	}
	// This touches most of the guest's memory for the first time.
	n.Exec("nerdctl", "exec", c.Name, "probe", "hold", "320").Await("ready")
	n.Exec("nerdctl", "exec", c.Name, "probe", "spin").Await("ready")

	noisy := n.Exec("sh", "-c", h.NoisyNeighbour)
	n.Undo(`touch /tmp/quiet`)
	noisy.Await("ready\n")
	// The guest's devices finish what the start has left them.
	time.Sleep(5 * time.Second)
	exits := exitsDuring(n, func() { expectOwnInterruptsOnly(t, n, booted.Cores, 10) })
	t.Logf("exits: %v", exits)
	h.Equal(t, "interrupts from the node", exits["nodeInterrupt"], 0)
	h.Equal(t, "nested page faults, with those of the boot", n.OnlyEnclave().Exits["nestedPageFault"], booted.Exits["nestedPageFault"])
	if exits["timer"] == 0 {
		t.Error("the guest has not run")
	}
	n.Sh(`touch /tmp/quiet`)
	noisy.Output()
}

func TestPalaciosKeepsTimeAndWakesItsCoresWithoutTheBackEnds(t *testing.T) {
	n := node(t)
	c := n.StartReady(h.Palacios, h.Probe("relay", "1000000").With("--cpus 2 --memory 256m --cap-add IPC_LOCK"))
	pid := backEnds(n, c)
	time.Sleep(3 * time.Second)

	const pause = 10 * time.Second
	n.Sh(`kill -STOP "$1"; until grep -q '^State:.T' "/proc/$1/status"; do usleep 20000; done`, pid)
	exits := exitsDuring(n, func() { time.Sleep(pause) })
	n.Sh(`kill -CONT "$1"`, pid)
	if exits["timer"] < 100 || exits["peerInterrupt"] < 100 || exits["nodeInterrupt"] != 0 {
		t.Errorf("want a hundred naps and wake-ups, and nothing from the node; the exits were %v", exits)
	}

	r := n.Stop(c, "TERM")
	relay := h.Decode[struct{ Rounds, LongestMilliseconds int64 }](t, r.Stdout[len("ready\n"):])
	if relay.Rounds < 100 || relay.LongestMilliseconds > pause.Milliseconds()/4 {
		t.Errorf("the program has stood still: %v", r)
	}
}
