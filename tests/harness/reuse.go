package harness

import (
	"context"
	"testing"
	"time"
)

// UpAndKeep is Up for suites whose images are slow to load. After a failed test it keeps a node that
// still answers, and whose pool is idle.
func UpAndKeep(t testing.TB, flags ...string) *Node {
	t.Helper()
	return UpAndKeepIf(t, func() bool { return poolBecomesIdle(t) }, flags...)
}

// UpAndKeepIf is Up, but after a failed test it keeps a node that the caller finds sound.
func UpAndKeepIf(t testing.TB, sound func() bool, flags ...string) *Node {
	t.Helper()
	// This runs after Up's clean-up, which gives up on the node.
	t.Cleanup(func() {
		if t.Failed() && running != nil && sound() {
			running.spoiled = false
		}
	})
	return Up(t, flags...)
}

func poolBecomesIdle(t testing.TB) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for {
		output, err := devCommand(ctx, "exec", "--", "skerry", "status", "--json").Output()
		if err != nil {
			return false
		}
		if Decode[Status](t, string(output)).Idle() {
			return true
		}
	}
}
