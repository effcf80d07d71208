//go:build e2e && full

// Package stock tests Kubernetes on an arm64 node that has no monitor.
package stock

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func TestHungCoreIsAdvertisedAsUnhealthyAndTheOtherRunsPods(t *testing.T) {
	n := h.Up(t, "--no-monitor")
	n.Spoil()
	n.HangAndDelete()

	// The core can still write to its enclave's block, so that is lost with it.
	n.AwaitAllocatable(1, 15)
	h.Equal(t, "the capacity in cores", n.Resources().Capacity[h.Cores], "2")
	lost := n.Status().Pool.LostCores
	if len(lost) != 1 || lost[0].Reason == "" {
		t.Fatalf("want one core lost for a reason, got %+v", lost)
	}
	t.Log(lost[0].Reason)
	h.Contains(t, n.Exec("skerry", "status").Output(), lost[0].Reason)

	next := n.NewPod(h.Kitten, nil, h.PodContainer("main", "probe", "grant").Granted(h.Kitten, 1, 15))
	h.Equal(t, "the next pod's grant", h.Decode[h.Grant](t, next.Output("main")).Is(1, 15*h.Block), nil)
}
