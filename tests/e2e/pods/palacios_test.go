//go:build e2e

package pods

import (
	"crypto/sha256"
	"fmt"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestPalaciosHoldsAWholePodInOneGuest(t *testing.T) {
	h.AllowForGuests(t)
	n := cluster(t)
	n.Apply(h.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": h.Object{"name": "greeting"}, "data": h.Object{"text": "hello"}}).Output()
	shell := func(name, script string) h.Object {
		return h.PodContainer(name, "sh", "-ec", script).With(mounting("shared", "config"))
	}
	const boot = "/proc/sys/kernel/random/boot_id"
	pod := n.NewPod(h.Palacios, h.Object{
		"volumes": []h.Object{{"name": "shared", "emptyDir": h.Object{}}, {"name": "config", "configMap": h.Object{"name": "greeting"}}},
		"initContainers": []h.Object{
			shell("prepare", "cat "+boot+" >/shared/boot"),
			shell("sidecar", "exec /bin/httpd").With(h.Object{"restartPolicy": "Always"}),
		},
	}, shell("main", `cmp /shared/boot `+boot+`
		until wget -q -O - --post-data "$(cat /config/text)" http://127.0.0.1:8080/ 2>/dev/null; do sleep 1; done
		echo; nproc; exec probe signals`).Granted(h.Palacios, 2, 2))

	digest := fmt.Sprintf("%x", sha256.Sum256([]byte("hello")))
	pod.AwaitLog("main", "ready")
	h.Equal(t, "log", pod.Log("main"), digest+"\n2\nready\n")
	h.Equal(t, "class", n.OnlyEnclave().Class, "palacios")
	pod.AwaitReady()
	h.Equal(t, "the sidecar's answer on the pod's address", n.Post("http://"+pod.Status().PodIP+":8080/", "hello").Output(), digest)
	n.Kubectl("delete", "pod", pod.Name)
	n.AwaitIdlePool()
}
