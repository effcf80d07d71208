//go:build e2e && full

package pods

import (
	"fmt"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// The kubelet renews a token after 80% of its life, and ten minutes is the shortest life.
func TestRenewedServiceAccountTokenReachesARunningPod(t *testing.T) {
	n := cluster(t)
	token := h.Object{"serviceAccountToken": h.Object{"path": "token", "expirationSeconds": 600}}
	pod := n.NewPod(h.Class(), h.Object{"volumes": []h.Object{{"name": "account", "projected": h.Object{"sources": []h.Object{token}}}}},
		probe("watch", "/account/token").With(mounting("account")).Granted(h.Class(), 1, 1))
	pod.AwaitLog("main", "\neyJ")

	// Only the emulated node's clock moves. The API server keeps this machine's.
	const stepClock = `date -s "@$(($(date +%s) + $1))"`
	n.Sh(stepClock, "540")
	n.Undo(stepClock, "-540")
	n.Kubectl("annotate", "pod", pod.Name, "refresh=now")
	h.Eventually(t, func() error {
		if seen := strings.Count(pod.Log("main"), "\neyJ"); seen < 2 {
			return fmt.Errorf("the pod has seen %d tokens", seen)
		}
		return nil
	})
}

func TestInitContainerWithAGrantRunsInAnEnclave(t *testing.T) {
	prepare := h.PodContainer("prepare", "probe", "grant").Granted(h.Kitten, 2, 2)
	pod := cluster(t).NewPod(h.Kitten, h.Object{"initContainers": []h.Object{prepare}}, probe("grant").Granted(h.Kitten, 2, 1))
	h.Equal(t, "the init container's grant", h.Decode[h.Grant](t, pod.Output("prepare")).Is(2, 2*h.Block), nil)
	h.Equal(t, "the main container's grant", h.Decode[h.Grant](t, pod.Output("main")).Is(2, h.Block), nil)
}

func TestFailingContainerRestartsInANewEnclave(t *testing.T) {
	pod := cluster(t).NewPod(h.Kitten, h.Object{"restartPolicy": "OnFailure"}, probe("segfault").Granted(h.Kitten, 2, 16))
	h.Eventually(t, func() error {
		if status := pod.Container("main"); status.RestartCount < 2 {
			return fmt.Errorf("the container's status is %+v", status)
		}
		return nil
	})
	h.Equal(t, "the last exit code", cluster(t).Kubectl("get", "pod", pod.Name, "--output", "jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}"), "139")
}
