//go:build e2e

package xemem

import (
	"cmp"
	"math/rand/v2"
	"os"
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// runModel takes its seed from SEED, if that is set.
func runModel(t *testing.T, defaultSeed string, steps int) {
	seed := h.Decode[uint64](t, cmp.Or(os.Getenv("SEED"), defaultSeed))
	m := &model{stage: newStage(t), Rand: rand.New(rand.NewPCG(seed, 0))}
	for where := range places {
		m.start(place(where))
	}
	// An action is listed as often as it should be chosen.
	actions := []func(){
		m.fork, m.kill, m.remove, m.detach, m.detach, m.export, m.export, m.export, m.remap, m.remap,
		m.attach, m.attach, m.attach, m.attach, m.attach, m.writeOwn, m.writeOwn, m.writeOwn,
		m.writeAttached, m.writeAttached, m.writeAttached, m.readAttached, m.readAttached,
	}
	for step := range steps {
		actions[m.IntN(len(actions))]()
		if t.Failed() {
			t.Fatalf("step %d differs from the model; SEED=%d repeats it", step, seed)
		}
	}
	for _, p := range m.processes {
		for i := range cells {
			m.checkCell(p, i)
		}
	}
	t.Logf("SEED=%d: %d reads of attachments gave data, and %d gave SIGBUS", seed, m.hits, m.faults)
	h.Equal(t, "both kinds of read took place", m.hits > 0 && m.faults > 0, true)

	for _, p := range m.processes {
		p.Kill()
	}
	peer.AwaitNothingShared(t, m.Node)
	m.vacate(enclaveA, enclaveB)
	m.AwaitIdlePool()
}

func TestRandomActionsAgreeWithAModel(t *testing.T) { runModel(t, "1", 200) }
