//go:build e2e

// Package pods tests enclaves under Kubernetes.
package pods

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// cluster has one node of 4 CPUs and 4 GiB, of which the pool holds half. The static CPU manager
// is the stricter policy, so every test here runs under it.
func cluster(t *testing.T) *h.Node {
	t.Helper()
	return h.Up(t, "--cpu-manager-policy", "static")
}

// probe is a container named "main".
func probe(args ...string) h.Object {
	return h.PodContainer("main", append([]string{"probe"}, args...)...)
}

// mounting returns a container's field that mounts each volume at /NAME.
func mounting(volumes ...string) h.Object {
	var mounts []h.Object
	for _, name := range volumes {
		mounts = append(mounts, h.Object{"name": name, "mountPath": "/" + name})
	}
	return h.Object{"volumeMounts": mounts}
}

// controlVolume shows a pod the node's /tmp/control, through which tests steer "probe watch".
func controlVolume(n *h.Node) h.Object {
	n.Sh(`rm -rf /tmp/control; mkdir /tmp/control`)
	return h.Object{"volumes": []h.Object{{"name": "control", "hostPath": h.Object{"path": "/tmp/control"}}}}
}

// job is a container that prints the file /tmp/control/NAME of the node whenever it changes.
func job(runtime h.Runtime, name string) h.Object {
	return h.PodContainer(name, "probe", "watch", "/control/"+name).With(mounting("control")).Granted(runtime, 1, 1)
}

// tell returns a script that gives a job a new text.
func tell(job, text string) string {
	return "printf '" + text + "' >/tmp/control/new; mv /tmp/control/new /tmp/control/" + job + "\n"
}
