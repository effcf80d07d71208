//go:build e2e && full

package containers

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestHundredCyclesReturnEveryCoreAndByte(t *testing.T) {
	n := node(t)
	runMixedCycles(t, n, h.Kitten, 100)
	expectUsablePool(t, n)
}

func TestSystemCallsOfOtherBuildsOnOneCore(t *testing.T) { runSharedCases(t, 1, builds[1:]...) }

func TestSystemCallsOfOtherBuildsThatEndTheProcess(t *testing.T) {
	for _, build := range builds[1:] {
		t.Run(build, func(t *testing.T) { runLoneCases(t, build) })
	}
}
