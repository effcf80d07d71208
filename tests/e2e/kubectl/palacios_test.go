//go:build e2e && full

package kubectl

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestPalaciosDoesAsRunc(t *testing.T) {
	h.Repeat(t, h.Palacios,
		TestAccessToARunningPod,
		TestAttachPassesInputAndItsEnd,
		TestFailedLivenessProbeGivesTermAndThenTheGracePeriod,
		TestSharedMemoryHasItsSizeAndJoinsContainers,
		TestTopShowsTimeAndMemory,
	)
}
