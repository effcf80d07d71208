//go:build e2e && full

package pods

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestHafniumEnforcesThePolicyOfAPodsYAML(t *testing.T) {
	h.AllowForGuests(t)
	n := cluster(t)
	n.Load(h.Programs)
	shell := func(name, script string) h.Object {
		return h.PodContainer(name, "sh", "-ec", script).With(mounting("shared"))
	}
	manifest, err := json.Marshal(h.PodManifest(h.Hafnium, "restricted", h.Object{
		"volumes":        []h.Object{{"name": "shared", "emptyDir": h.Object{"medium": "Memory"}}},
		"initContainers": []h.Object{shell("prepare", "echo prepared >/shared/text")},
	}, shell("main", "cat /shared/text; exec probe signals").Granted(h.Hafnium, 1, 1).
		With(h.Object{"readinessProbe": h.Object{"exec": h.Object{"command": []string{"cat", "/shared/text"}}, "timeoutSeconds": 30}})))
	h.Equal(t, "error", err, nil)
	write := exec.Command(h.Checkout("bin/skerry"), "policy", "--file", "-", "--annotate", "--allow", "logs", "--archive", h.Programs.Archive())
	write.Stdin = strings.NewReader(string(manifest))
	annotated, err := write.Output()
	h.Equal(t, "error", err, nil)

	n.Feed(string(annotated), "kubectl", "apply", "--filename", "-").Output()
	pod := n.Adopt("restricted")
	pod.AwaitReady()
	pod.AwaitLog("main", "ready")
	h.Equal(t, "log", pod.Log("main"), "prepared\nready\n")
	h.Refused(t, n.Dev("kubectl", "exec", pod.Name, "--", "env").Wait(), "the policy does not allow exec")
}

func TestHafniumRefusesXEMEM(t *testing.T) {
	cluster(t).NewPod(h.Hafnium, nil, probe("grant").Limits(h.Object{h.Cores: 1, h.Blocks: 2, h.Xemem: 1})).AwaitEvent("cannot have XEMEM")
}

func TestHafniumRunsTwiceBesideKitten(t *testing.T) {
	h.AllowForGuests(t)
	n := h.Up(t, "--cpus", "6", "--pool-cores", "3")
	var pods []h.Pod
	for _, runtime := range []h.Runtime{h.Hafnium, h.Kitten, h.Hafnium} {
		pods = append(pods, n.NewPod(runtime, nil, probe("hold", "64").Granted(runtime, 1, 1)))
	}
	for _, pod := range pods {
		pod.AwaitLog("main", "ready")
	}
	var classes []string
	for _, enclave := range n.Status().Enclaves {
		classes = append(classes, enclave.Class)
	}
	h.Equal(t, "classes", slices.Sorted(slices.Values(classes)), []string{"hafnium", "hafnium", "kitten"})
}
