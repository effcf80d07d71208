//go:build e2e

package pods

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestGoServerAnswersOnThePodsAddress(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		pod := n.NewPod(runtime, h.Object{"terminationGracePeriodSeconds": 30}, h.PodContainer("main", "httpd").Granted(runtime, 2, 2))
		pod.AwaitLog("main", "ready")
		var address string
		h.Eventually(t, func() error {
			if address = pod.Status().PodIP; address == "" {
				return errors.New("the pod has no address")
			}
			return nil
		})
		requests := map[string]*h.Process{}
		for i := range 12 {
			body := strings.Repeat(fmt.Sprint(i, " "), 10_000)
			requests[body] = n.Post("http://"+address+":8080/", body)
		}
		for body, request := range requests {
			h.Equal(t, "digest", request.Output(), fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
		}

		log := n.Dev("kubectl", "logs", "--follow", pod.Name)
		log.Await("ready")
		n.Kubectl("delete", "pod", pod.Name)
		h.Equal(t, "log", log.Output(), "ready\nstopped\n")
	})
}

func TestInitContainersAndSidecarsShareVolumes(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		shell := func(name, script string) h.Object {
			return h.PodContainer(name, "sh", "-ec", script).With(mounting("shared"))
		}
		pod := n.NewPod(runtime, h.Object{
			"volumes":        []h.Object{{"name": "shared", "emptyDir": h.Object{}}},
			"initContainers": []h.Object{shell("prepare", `echo input >/shared/in`)},
		},
			shell("main", `read -r text </shared/in; echo "$text $GREETING" >/shared/out; echo to the log; printf unterminated`).
				With(h.Object{"env": []h.Object{{"name": "GREETING", "value": "from the environment"}}}).Granted(runtime, 1, 1),
			shell("sidecar", `until [ -s /shared/out ]; do sleep 0.2; done; cat /shared/out; uname -v | grep -c Skerry || true`),
		)
		h.Equal(t, "main's log", pod.Output("main"), "to the log\nunterminated")
		h.Equal(t, "sidecar's log", pod.Output("sidecar"), "input from the environment\n0\n")
	})
}

func TestConfigMapAndSecretUpdatesReachARunningPod(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		name := "settings-" + string(runtime)
		publish := func(version string) {
			object := h.Object{"apiVersion": "v1", "metadata": h.Object{"name": name}}
			n.Apply(object.With(h.Object{"kind": "ConfigMap", "data": h.Object{"value": "setting " + version}})).Output()
			n.Apply(object.With(h.Object{"kind": "Secret", "stringData": h.Object{"value": "token " + version}})).Output()
		}
		publish("one")
		pod := n.NewPod(runtime, h.Object{"volumes": []h.Object{
			{"name": "config", "configMap": h.Object{"name": name}},
			{"name": "secret", "secret": h.Object{"secretName": name}},
		}}, probe("watch", "/config/value", "/secret/value").With(mounting("config", "secret")).Granted(runtime, 1, 1))
		pod.AwaitLog("main", "setting one\ntoken one\n")
		publish("two")
		// A change to the pod makes the kubelet refresh its volumes now, not in a minute.
		n.Kubectl("annotate", "pod", pod.Name, "refresh=now")
		pod.AwaitLog("main", "setting two\n")
		pod.AwaitLog("main", "token two\n")
	})
}
