//go:build e2e && full

// Package kubectl tests what a user does to a running pod: exec, attach, cp, port-forward, probes and top.
package kubectl

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func cluster(t *testing.T) *h.Node {
	t.Helper()
	return h.Up(t, "--metrics")
}

func shell(name, script string) h.Object { return h.PodContainer(name, "sh", "-c", script) }

// execArgs is the command line of "kubectl exec".
func execArgs(pod h.Pod, container string, command ...string) []string {
	return append([]string{"exec", pod.Name, "--container", container, "--"}, command...)
}
