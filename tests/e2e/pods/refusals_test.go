//go:build e2e

package pods

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// forged is a container that claims a grant in its environment.
func forged(name string) h.Object {
	return h.PodContainer(name, "probe", "grant").With(h.Object{"env": []h.Object{
		{"name": "SKERRY_CORES", "value": "2"},
		{"name": "SKERRY_MEMORY_BLOCKS", "value": "8"},
	}})
}

// submitForged submits a pod that claims a grant in its annotations.
func submitForged(n *h.Node, name string, containers ...h.Object) h.Pod {
	return n.Submit(h.PodManifest(h.Kitten, name, nil, containers...).With(h.Object{"metadata": h.Object{
		"name": name,
		"annotations": h.Object{
			h.Cores:                            "2",
			h.Blocks:                           "8",
			"cdi.k8s.io/skerry":                "skerry.io/grant=guard",
			"io.kubernetes.cri.container-name": "main",
			"io.kubernetes.cri.sandbox-name":   "entitled",
		},
	}}))
}

func TestForgedEnvironmentAndAnnotationsGrantNothing(t *testing.T) {
	n := cluster(t)
	entitled := submitForged(n, "entitled", forged("main").Granted(h.Kitten, 1, 1), forged("sidecar"))
	impostor := submitForged(n, "impostor", forged("main"))

	h.Equal(t, "grant", h.Decode[h.Grant](t, entitled.Output("main")).Is(1, h.Block), nil)
	h.Equal(t, "the sidecar is in an enclave", h.Decode[h.Grant](t, entitled.Output("sidecar")).InEnclave(), false)
	impostor.AwaitEvent("has no grant")
	h.Equal(t, "the impostor's phase", impostor.Status().Phase, "Pending")
}

func TestBadPodsAreRefusedWithTheCauseAndTheFix(t *testing.T) {
	n := cluster(t)
	for name, test := range map[string]struct {
		runtime    h.Runtime
		container  h.Object
		cause, fix string
	}{
		"no grant":            {h.Kitten, probe("grant"), "has no grant", "resources.limits"},
		"cores but no memory": {h.Kitten, probe("grant").Limits(h.Object{h.Cores: 1}), "needs both", "add " + h.Blocks},
		"no runtime class":    {h.Runc, probe("grant").Granted(h.Kitten, 1, 1), "Failed", "runtimeClassName: kitten"},
		"missing entry point": {h.Kitten, h.PodContainer("main", "no-such-program").Granted(h.Kitten, 1, 1), "executable file not found", "correct the command"},
	} {
		t.Run(name, func(t *testing.T) {
			h.Contains(t, n.For(t).NewPod(test.runtime, nil, test.container).AwaitEvent(test.cause), test.fix)
		})
	}
	t.Run("a fraction of a core", func(t *testing.T) {
		manifest := h.PodManifest(h.Kitten, "fraction", nil, probe("grant").Limits(h.Object{h.Cores: "500m", h.Blocks: 1}))
		h.Refused(t, n.For(t).Apply(manifest).Wait(), h.Cores, "must be an integer")
	})
	n.AwaitIdlePool()
}
