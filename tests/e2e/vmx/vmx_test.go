//go:build e2e && full

// Package vmx tests x86-64 CPUs that lack SVM. Intel's runs under Bochs, because QEMU does not emulate VMX.
package vmx

import (
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// tests/images/bochs-disc.sh names the program, which takes turns on both vCPUs.
func TestVMXRunsAProgramOnTwoCores(t *testing.T) {
	b := bochs(t.TempDir())
	console := b.follow(t, b.start(t))
	h.Contains(t, console, "VMM on VMX", `{"rounds": 20,`, "skerry.ko: ended", "init: the command ended with 0\n")
	h.Equal(t, "a core has stayed in VMX operation", strings.Contains(console, "could not be stopped"), false)
}

func TestCPUWithNeitherSVMNorVMXIsRefused(t *testing.T) {
	n := h.UpGuestNode(t, "--cpu-model", "max,vendor=AuthenticAMD,-la57,-svm")
	h.Refused(t, n.Exec("run-guest", "probe", "grant").Wait(), "cannot host a guest")
	n.AwaitIdlePool()
}
