//go:build e2e

package xemem

import (
	"testing"

	"skerry.io/skerry/tests/harness/peer"
)

// Files run in the order of their names, so this follows every test that shares the node.
func TestKernelHasNotComplained(t *testing.T) {
	s := newStage(t)
	peer.AwaitNothingShared(t, s.Node)
	if err := peer.KernelComplaints(s.Node); err != nil {
		t.Error(err)
	}
}
