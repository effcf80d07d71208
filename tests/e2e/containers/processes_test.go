//go:build e2e

package containers

import (
	"errors"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

func TestShellPipelines(t *testing.T) {
	script := `seq 300 | sort -rn | head -n 2; (exit 3); echo $?; sleep 60 & kill $!; wait $! 2>/dev/null; echo $?`
	node(t).SameAsRunc(t, h.Program("sh", "-c", script).With("--cpus 2"), prints("300\n299\n3\n143\n"))
}

func TestPauseStopsTheEnclavesCore(t *testing.T) {
	n := node(t)
	c := n.StartReady(h.Kitten, h.Probe("spin"))
	// The module reads the co-kernel's counters four times a second.
	computes := func() bool {
		time.Sleep(500 * time.Millisecond)
		before := n.OnlyEnclave().Counters.BusyNanoseconds
		time.Sleep(500 * time.Millisecond)
		return n.OnlyEnclave().Counters.BusyNanoseconds > before
	}
	n.Exec("nerdctl", "pause", c.Name).Output()
	h.Equal(t, "computes while paused", computes(), false)
	n.Exec("nerdctl", "unpause", c.Name).Output()
	h.Eventually(t, func() error {
		if !computes() {
			return errors.New("it has not resumed")
		}
		return nil
	})
}
