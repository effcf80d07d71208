//go:build e2e && full

// Package mixed tests a cluster that has a node of each architecture.
package mixed

import (
	"os"
	"testing"

	"sigs.k8s.io/yaml"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func TestOneChartAndOneImageServeBothArchitectures(t *testing.T) {
	n := h.Up(t, "--arch", "amd64,arm64")
	n.Dev("load", h.Checkout("build/pi.tar")).Output()
	example, err := os.ReadFile(h.Checkout("examples/pi/pod.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run(arch, func(t *testing.T) {
			var pod h.Object
			if err := yaml.Unmarshal(example, &pod); err != nil {
				t.Fatal(err)
			}
			pod["spec"].(map[string]any)["nodeSelector"] = h.Object{"kubernetes.io/arch": arch}
			n := n.For(t)
			n.Apply(pod).Output()
			h.Contains(t, n.Adopt("pi").Output("pi"), "3.14159", "Skerry")
		})
	}
}
