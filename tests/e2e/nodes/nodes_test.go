//go:build e2e && full

// Package nodes tests pods that work together across two nodes.
package nodes

import (
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func cluster(t *testing.T) *h.Node {
	t.Helper()
	return h.Up(t, "--nodes", "2", "--memory", "2GiB", "--pool-memory", "512MiB")
}

func TestPodsReachAServiceByItsName(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		name := "digest-" + string(runtime)
		n.Apply(h.Object{"apiVersion": "v1", "kind": "Service", "metadata": h.Object{"name": name}, "spec": h.Object{
			"selector": h.Object{"app": name}, "ports": []h.Object{{"port": 80, "targetPort": 8080}},
		}}).Output()
		defer n.Kubectl("delete", "service", name)

		// The server's request comes back to itself, and the client's crosses to the other node.
		request := `until timeout 10 wget -q -O /tmp/answer --post-data hello http://` + name + `/; do sleep 1; done; cat /tmp/answer`
		on := func(node, script string) h.Pod {
			return n.NewPod(runtime, h.Object{"nodeName": node, "dnsPolicy": "ClusterFirst"},
				h.PodContainer("main", "sh", "-c", script).Granted(runtime, 1, 2))
		}
		server, client := on("node1", "/bin/httpd & "+request+"; echo; wait"), on("node2", request)
		n.Kubectl("label", "pod", server.Name, "app="+name)
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte("hello")))
		h.Contains(t, client.Output("main"), digest)
		server.AwaitLog("main", digest)
	})
}

func readExample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(h.Checkout("examples/mpi/" + name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// enclaveLines are all that sets the example apart from an ordinary job.
var enclaveLines = regexp.MustCompile(`(?m)^.*(runtimeClassName|skerry\.io/).*\n`)

func TestExampleMPIJobSpansTwoNodes(t *testing.T) {
	n := cluster(t)
	secret := n.Output(h.Runc, h.Container{Image: "mpi-ssh", Command: []string{"sh", "-c", readExample(t, "keys.sh")}})
	n.Feed(secret, "kubectl", "apply", "--filename", "-").Output()

	n.UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		job := strings.ReplaceAll(readExample(t, "job.yaml"), "runtimeClassName: kitten", "runtimeClassName: "+string(runtime))
		if runtime == h.Runc {
			job = enclaveLines.ReplaceAllString(job, "")
		}
		n.Feed(job, "kubectl", "apply", "--filename", "-").Output()
		launcher, workers := n.Adopt("mpi-launcher"), []h.Pod{n.Adopt("mpi-worker-0"), n.Adopt("mpi-worker-1")}
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(workers[0].Log("sshd"), workers[1].Log("sshd"))
			}
			n.Feed(job, "kubectl", "delete", "--filename", "-").Output()
		})
		n.Kubectl("rollout", "status", "statefulset/mpi-worker")
		for _, worker := range workers {
			worker.AwaitLog("sshd", "Accepted publickey for root")
		}
		nodes := n.Kubectl("get", "pods", "--selector", "app=mpi-worker", "--output", "jsonpath={.items[*].spec.nodeName}")
		h.Contains(t, nodes, "node1", "node2")

		log := launcher.Output("mpirun")
		t.Log(log)
		const want = "rank 0: mpi-worker-0, CPUs [0]\nrank 1: mpi-worker-0, CPUs [1]\n" +
			"rank 2: mpi-worker-1, CPUs [0]\nrank 3: mpi-worker-1, CPUs [1]\npi is 3.141592654\n"
		h.Equal(t, "the log, less the kernels", regexp.MustCompile(`, kernel .*`).ReplaceAllString(log, ""), want)
		h.Equal(t, "ranks in enclaves", strings.Count(log, "Skerry"), map[h.Runtime]int{h.Kitten: 4}[runtime])
		if runtime != h.Runc {
			h.Equal(t, "the class of the first node's worker", n.OnlyEnclave().Class, string(runtime))
		}
	})
}

func TestPalaciosDoesAsRunc(t *testing.T) {
	h.Repeat(t, h.Palacios, TestPodsReachAServiceByItsName, TestExampleMPIJobSpansTwoNodes)
}
