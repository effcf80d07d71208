//go:build e2e

package pods

import (
	"encoding/json"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// sharer is an unprivileged container that asks for XEMEM. Under kitten it is an enclave.
func sharer(name string, runtime h.Runtime) h.Object {
	limits := h.Object{h.Xemem: 1}
	if runtime == h.Kitten {
		limits = limits.With(h.Object{h.Cores: 1, h.Blocks: 1})
	}
	return h.PodContainer(name, peer.Program).Limits(limits).With(h.Object{"stdin": true, "securityContext": h.Object{
		"runAsUser": 1000, "runAsGroup": 1000, "allowPrivilegeEscalation": false,
		"capabilities": h.Object{"drop": []string{"ALL"}}, "seccompProfile": h.Object{"type": "RuntimeDefault"},
	}})
}

func sharingPod(runtime h.Runtime, namespace, name, group string, containers ...h.Object) h.Object {
	metadata := h.Object{"name": name, "namespace": namespace}
	if group != "" {
		metadata["labels"] = h.Object{"skerry.io/xemem-group": group}
	}
	return h.PodManifest(runtime, name, h.Object{"terminationGracePeriodSeconds": 1}, containers...).With(h.Object{"metadata": metadata})
}

// startTogether returns once the pods are ready. They are deleted when the test ends.
func startTogether(t *testing.T, n *h.Node, pods ...h.Object) {
	list, err := json.Marshal(h.Object{"apiVersion": "v1", "kind": "List", "items": pods})
	if err != nil {
		t.Fatal(err)
	}
	kubectl := func(args ...string) *h.Process {
		return n.Feed(string(list), append(append([]string{"kubectl"}, args...), "--filename", "-")...)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(kubectl("describe").Wait().Stdout)
		}
		kubectl("delete", "--ignore-not-found").Output()
	})
	// A new namespace takes no pod until it has its service account.
	h.Within(t, peer.Patience, func() error {
		if r := kubectl("apply").Wait(); r.Code != 0 {
			return fmt.Errorf("cannot apply the pods: %v", r)
		}
		return nil
	})
	kubectl("wait", "--for", "condition=Ready", "--timeout", "60s").Output()
}

func TestXEMEMIsSharedWithinAPodOrALabelAndNoFurther(t *testing.T) {
	const here, elsewhere = "default", "xemem-elsewhere"
	n := cluster(t)
	n.Load(h.Programs)
	peer.ReportFailure(t, n)
	n.Kubectl("create", "namespace", elsewhere)
	t.Cleanup(func() { n.Kubectl("delete", "namespace", elsewhere, "--wait=false") })
	startTogether(t, n,
		sharingPod(h.Kitten, here, "unlabelled", "", sharer("main", h.Kitten), sharer("sidecar", h.Runc)),
		sharingPod(h.Kitten, here, "solver", "climate", sharer("main", h.Kitten)),
		sharingPod(h.Runc, here, "reader", "climate", sharer("main", h.Runc)),
		sharingPod(h.Runc, elsewhere, "namesake", "climate", sharer("main", h.Runc)),
	)
	attach := func(namespace, pod, container string) *peer.Peer {
		dialogue := n.Converse("kubectl", "attach", "--stdin", "--quiet", "--namespace", namespace, "--container", container, pod)
		t.Cleanup(dialogue.Abandon)
		return (&peer.Host{Name: pod + "/" + container, Dialogue: dialogue}).Root(t)
	}
	unlabelled, sidecar := attach(here, "unlabelled", "main"), attach(here, "unlabelled", "sidecar")
	solver, reader, namesake := attach(here, "solver", "main"), attach(here, "reader", "main"), attach(elsewhere, "namesake", "main")
	for _, p := range []*peer.Peer{unlabelled, sidecar, solver, reader, namesake} {
		h.Equal(t, "the process and the user of "+p.Host.Name, [2]uint64{p.Do("getpid"), p.Do("getuid")}, [2]uint64{1, 1000})
		h.Equal(t, "the device of "+p.Host.Name, p.Do("mode", "/dev/xpmem"), unix.S_IFCHR|0o666)
	}
	h.Equal(t, "enclaves", len(n.Status().Enclaves), 2)

	for _, c := range []struct{ exporter, importer, stranger *peer.Peer }{
		{unlabelled, sidecar, reader}, {sidecar, unlabelled, solver}, {solver, reader, sidecar}, {reader, solver, unlabelled},
	} {
		peer.ExpectSharing(c.exporter, c.importer)
		share := c.exporter.Export(peer.Page)
		c.stranger.Expect("ENOENT", "get", share.Segment, peer.ReadOnly, peer.ByMode, 0)
		namesake.Expect("ENOENT", "get", share.Segment, peer.ReadOnly, peer.ByMode, 0)
		c.importer.Join(share)
	}
}
