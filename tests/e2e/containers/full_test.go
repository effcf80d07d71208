//go:build e2e && full

package containers

import (
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestHundredCyclesReturnEveryCoreAndByte(t *testing.T) {
	n := node(t)
	runMixedCycles(t, n, h.Kitten, 100)
	expectUsablePool(t, n)
}

func TestSystemCallsOfOtherBuilds(t *testing.T) { runSharedCases(t, 2, builds[2:]...) }

func TestSystemCallsOnOneCore(t *testing.T) { runSharedCases(t, 1, builds...) }

func runLoneCases(t *testing.T, build string) {
	n := node(t)
	for name, code := range h.LoneCases(t, n.Output(h.Runc, suite(build, "--list"))) {
		t.Run(strings.ReplaceAll(name, "/", "."), func(t *testing.T) {
			n.SameAsRunc(t, suite(build, name).With("--cpus 2"), func(t *testing.T, r h.Result) {
				if r.Code != code {
					t.Errorf("want exit code %d, got %v", code, r)
				}
			})
		})
	}
}

func TestSystemCallsThatEndTheProcess(t *testing.T) {
	for _, build := range builds {
		t.Run(build, func(t *testing.T) { runLoneCases(t, build) })
	}
}
