//go:build e2e && full

package secure

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// This file comes last, because it spoils the node. The palacios guest shows that a reset keeps memory.
func TestAResetLeavesNothing(t *testing.T) {
	n := node(t)
	_, secure := keeper(n, h.Hafnium)
	_, control := keeper(n, h.Palacios)
	// A new pool would wipe both guests' blocks.
	n.Sh(`sed -i '/^pool:/,+2d' /var/config/node.yaml`)
	n.Reset()
	if _, found := search(n, control); found == 0 {
		t.Error("not even the palacios guest's secret has survived the reset")
	}
	s, found := search(n, secure)
	h.Equal(t, "bytes found", found, 0)
	h.Equal(t, "pages that stay hidden", s.hidden(), 0)
}
