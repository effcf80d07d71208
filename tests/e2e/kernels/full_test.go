//go:build e2e && full

package kernels

import "testing"

func TestSystemCallsOfOtherBuilds(t *testing.T) {
	n := node(t)
	for _, build := range []string{"glibc-dynamic", "glibc-static", "musl-static"} {
		t.Run(build, func(t *testing.T) { runSuite(t, n.For(t), "syscalls-"+build) })
	}
}
