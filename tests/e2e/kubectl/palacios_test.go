//go:build e2e && full

package kubectl

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

var testsOfVMs = []func(*testing.T){
	TestAccessToARunningPod,
	TestAttachPassesInputAndItsEnd,
	TestFailedLivenessProbeGivesTermAndThenTheGracePeriod,
	TestSharedMemoryHasItsSizeAndJoinsContainers,
	TestTopShowsTimeAndMemory,
}

func TestPalaciosDoesAsRunc(t *testing.T) { h.Repeat(t, h.Palacios, testsOfVMs...) }
func TestHafniumDoesAsRunc(t *testing.T)  { h.Repeat(t, h.Hafnium, testsOfVMs...) }
