//go:build e2e && full

package containers

import (
	"fmt"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestProcessThatFillsMostOfItsGrantForksAndExecs(t *testing.T) {
	const grantMiB = 512
	for _, how := range []string{"store", "read"} {
		t.Run(how, func(t *testing.T) {
			c := h.Probe("crowded", fmt.Sprint(grantMiB*7/10+1), how, "sh", "-c", "echo executed")
			node(t).SameAsRunc(t, c.With(fmt.Sprintf("--memory %dm", grantMiB)), prints("executed\nexecuted\nintact\n"))
		})
	}
}

// besideNeighbours runs a test while a container of each runtime forks and computes, and checks all their results.
func besideNeighbours(t *testing.T, n *h.Node, test func()) {
	t.Helper()
	const count = 100_000
	sum := fmt.Sprintln(count * (count + 1) / 2)
	n.ExpectNoLeaks()
	neighbours := map[h.Runtime]h.Running{}
	for _, runtime := range []h.Runtime{h.Runc, h.Kitten} {
		neighbours[runtime] = n.StartReady(runtime, h.Probe("sums", fmt.Sprint(count)))
		neighbours[runtime].Await(sum)
	}
	test()
	for runtime, neighbour := range neighbours {
		// It computes once more after the signal.
		r := n.Stop(neighbour, "TERM")
		rounds := max(2, strings.Count(r.Stdout, sum))
		h.Equal(t, "the neighbour under "+string(runtime), r, h.Result{Stdout: "ready\n" + strings.Repeat(sum, rounds)})
	}
}

// bomb gives up after far more forks than its limits allow, and fewer than the node has pids for.
func bomb(kibOfEachProcess int) h.Container {
	return h.Probe("bomb", "6000", fmt.Sprint(kibOfEachProcess)).With("--memory 128m")
}

func TestForkBombEndsAtThePidsLimit(t *testing.T) {
	const limit = 100
	n := node(t)
	besideNeighbours(t, n, func() {
		n.UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
			r := n.Run(runtime, bomb(0).With(fmt.Sprint("--pids-limit ", limit)))
			t.Log(r.Stderr)
			h.Equal(t, "exit code", r.Code, 0)
			h.Equal(t, "output", r.Stdout, "fork was refused\nfork works again\n")
			// A proxy's threads count against the limit, so an enclave has fewer members.
			members := h.Decode[int](t, strings.TrimSuffix(r.Stderr, " members\n"))
			if members < limit/5 || members >= limit {
				t.Errorf("%d members under a limit of %d", members, limit)
			}
		})
	})
}

func TestForkBombWithoutAPidsLimitIsOOMKilled(t *testing.T) {
	// The first exhausts the program's own memory, and the second that of the kernels.
	for _, kib := range []int{1024, 0} {
		t.Run(fmt.Sprint(kib, " KiB each"), func(t *testing.T) {
			n := node(t)
			besideNeighbours(t, n, func() {
				n.UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
					events := n.Exec("ctr", "events")
					r := n.Run(runtime, bomb(kib))
					t.Log(r.Stderr)
					if r.Code != 137 {
						t.Fatalf("want exit code 137, got %v", r)
					}
					events.Await("/tasks/oom")
				})
			})
		})
	}
}
