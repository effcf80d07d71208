//go:build e2e && full

package pods

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestCoreThatSpunWithInterruptsMaskedRunsTheNextPod(t *testing.T) {
	n := cluster(t)
	n.HangAndDelete()
	next := n.NewPod(h.Kitten, nil, probe("grant").Granted(h.Kitten, 2, 16))
	h.Equal(t, "the next pod's grant", h.Decode[h.Grant](t, next.Output("main")).Is(2, 16*h.Block), nil)
}
