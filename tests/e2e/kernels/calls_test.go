//go:build e2e

package kernels

import (
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// underBoth runs a command on Linux, which shows that the check is right, and then in an enclave.
func underBoth(t *testing.T, n *h.Node, command string, check func(*testing.T, h.Result)) {
	t.Helper()
	if t.Run("linux", func(t *testing.T) { check(t, run(n.For(t), "-linux "+command).Wait()) }) {
		t.Run("kitten", func(t *testing.T) { check(t, run(n.For(t), "-cores 2 -blocks 4 "+command).Wait()) })
	}
}

func runSuite(t *testing.T, n *h.Node, command string) {
	t.Helper()
	underBoth(t, n, command, func(t *testing.T, r h.Result) {
		h.AllPassed(t, r)
		t.Log(strings.Count(r.Stdout, " ok\n"), "cases passed")
	})
}

// expectLinuxsFeatures allows the co-kernel to withhold what it does not switch on.
func expectLinuxsFeatures(t *testing.T, n *h.Node) {
	t.Helper()
	const (
		bti, mte  = 1 << 17, 1<<18 | 1<<22
		sme       = 0xff<<23 | 0x3f<<37 | 0x3f<<57
		mops, fp8 = 1 << 43, 0x1ff << 48
	)
	linux := h.Decode[[2]uint64](t, run(n, "-linux probe features").Output())
	enclave := h.Decode[[2]uint64](t, run(n, "probe features").Output())
	t.Logf("AT_HWCAP and AT_HWCAP2: %#x on Linux, %#x in an enclave", linux, enclave)
	h.Equal(t, "AT_HWCAP and AT_HWCAP2", enclave, [2]uint64{linux[0], linux[1] &^ (bti | mte | sme | mops | fp8)})
}

// This CPU has SVE and pointer authentication, and glibc picks its routines by such features.
func TestSystemCallsOnTheNewestCPU(t *testing.T) {
	n := node(t, "--cpu-model", "max")
	runSuite(t, n, "syscalls-glibc-dynamic")
	expectLinuxsFeatures(t, n)
}

func TestSystemCalls(t *testing.T) {
	n := node(t)
	runSuite(t, n, "syscalls-musl-dynamic")
	expectLinuxsFeatures(t, n)
}

func TestSystemCallsThatEndTheProcess(t *testing.T) {
	n := node(t)
	for name, code := range h.LoneCases(t, n.Exec("syscalls-musl-static", "--list").Output()) {
		t.Run(name, func(t *testing.T) {
			underBoth(t, n, "syscalls-musl-static "+name, func(t *testing.T, r h.Result) {
				h.Equal(t, "exit code after "+r.Stdout, r.Code, code)
			})
		})
	}
}
