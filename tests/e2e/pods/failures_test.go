//go:build e2e

package pods

import (
	"slices"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestRunningOutOfMemoryIsOOMKilledAndSparesTheSidecar(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		glutton := probe("exhaust").Limits(h.Object{"memory": "128Mi"}).Granted(runtime, 1, 1)
		pod := n.NewPod(runtime, controlVolume(n), glutton, job(h.Runc, "sidecar"))
		h.Equal(t, "the end", pod.AwaitEnd("main"), h.Termination{ExitCode: 137, Reason: "OOMKilled"})
		n.Sh(tell("sidecar", "still here"))
		pod.AwaitLog("sidecar", "still here")
	})
}

func TestCrashedEnclaveFailsItsPodWithAReason(t *testing.T) {
	n := cluster(t)
	n.InjectFaults()
	pod := n.NewPod(h.Kitten, nil, probe("call", h.Panic).Granted(h.Kitten, 2, 1))
	end := pod.AwaitEnd("main")
	if end.ExitCode == 0 || end.Reason == "OOMKilled" {
		t.Errorf("a crash was reported as %+v", end)
	}
	h.Contains(t, end.Message, "the enclave crashed: ")
	h.Contains(t, n.Exec("skerry", "log", pod.Container("main").ContainerID).Output(), "crashed")
	n.AwaitIdlePool()
	n.AwaitAllocatable(2, 16)
}

func TestContainerdRestartLosesNoLineAndNoExitStatus(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		pod := n.NewPod(runtime, controlVolume(n), job(runtime, "talker"), job(runtime, "quitter"))
		pod.AwaitLog("talker", "ready")
		pod.AwaitLog("quitter", "ready")
		n.Restart("containerd", tell("talker", "during")+tell("quitter", "exit 5"))
		// A restarted containerd drops a task that lists no process, so runc's shim loses this status.
		if end := pod.AwaitEnd("quitter"); runtime != h.Runc {
			h.Equal(t, "exit code while containerd was down", end.ExitCode, 5)
		}
		pod.AwaitLog("talker", "during")
		n.Sh(tell("talker", "after"))
		pod.AwaitLog("talker", "after")
		n.Sh(tell("talker", "exit 6"))
		h.Equal(t, "exit code afterwards", pod.AwaitEnd("talker").ExitCode, 6)
		h.Equal(t, "log", pod.Log("talker"), "ready\nduring\nafter\n")
	})
}

func TestJobSurvivesKubeletAndPluginRestarts(t *testing.T) {
	n := cluster(t)
	pod := n.NewPod(h.Kitten, controlVolume(n), job(h.Kitten, "main"))
	pod.AwaitLog("main", "ready")
	before := n.OnlyEnclave()

	n.Restart("kubelet", "")
	n.Kubectl("delete", "pod", "--namespace", "kube-system", "--selector", "app.kubernetes.io/name=skerry")
	n.Kubectl("rollout", "status", "--namespace", "kube-system", "daemonset/skerry-device-plugin")
	// The node's status may be stale; the kubelet admits pods only once the plugin has registered.
	n.Sh(`until [ "$(ls /var/lib/kubelet/device-plugins/*.sock | wc -l)" -ge 3 ]; do usleep 300000; done; sleep 2`)
	n.AwaitAllocatable(2, 16)

	// With changed device ids, the kubelet would hand out the job's core or memory again.
	n.NewPod(h.Kitten, nil, probe("signals").Granted(h.Kitten, 1, 15)).AwaitLog("main", "ready")
	n.Sh(tell("main", "still here"))
	pod.AwaitLog("main", "still here")
	if !slices.ContainsFunc(n.Status().Enclaves, func(e h.Enclave) bool { return e.ID == before.ID && slices.Equal(e.Cores, before.Cores) }) {
		t.Errorf("enclave %+v is gone", before)
	}
}
