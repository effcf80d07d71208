package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Object is a piece of a Kubernetes manifest.
type Object map[string]any

// With returns a copy that has more fields.
func (o Object) With(fields Object) Object {
	merged := maps.Clone(o)
	maps.Copy(merged, fields)
	return merged
}

// The resources that the device plugin advertises.
const (
	Cores  = "skerry.io/cores"
	Blocks = "skerry.io/memory-blocks"
	Xemem  = "skerry.io/xemem"
)

// PodContainer is a container of the Programs image that asks for nothing.
func PodContainer(name string, command ...string) Object {
	return Object{"name": name, "image": Programs.Reference(), "imagePullPolicy": "Never", "command": command}
}

// Limits returns the container with these resource limits.
func (o Object) Limits(limits Object) Object {
	return o.With(Object{"resources": Object{"limits": limits}})
}

// Granted returns the container with the limits that make it an enclave. Under runc it asks for none,
// and in a VM for a further block, for the guest's Linux.
func (o Object) Granted(runtime Runtime, cores, blocks int) Object {
	if runtime == Runc {
		return o
	}
	if runtime.IsVM() {
		blocks++
	}
	return o.Limits(Object{Cores: cores, Blocks: blocks})
}

// Pod is a pod in the default namespace.
type Pod struct {
	node *Node
	Name string
}

// Apply creates or updates an object.
func (n *Node) Apply(object Object) *Process {
	n.t.Helper()
	manifest, err := json.Marshal(object)
	if err != nil {
		n.t.Fatal(err)
	}
	return startDev(n.t, bytes.NewReader(manifest), 0, "kubectl", "apply", "--filename", "-")
}

// Kubectl runs a command that must succeed, and returns its output.
func (n *Node) Kubectl(args ...string) string {
	n.t.Helper()
	return n.Dev(append([]string{"kubectl"}, args...)...).Output()
}

// PodManifest describes a pod that is never restarted. The spec adds to or replaces the defaults.
func PodManifest(runtime Runtime, name string, spec Object, containers ...Object) Object {
	defaults := Object{"restartPolicy": "Never", "dnsPolicy": "Default", "terminationGracePeriodSeconds": 2, "containers": containers}
	if runtime != Runc {
		defaults["runtimeClassName"] = runtime
	}
	return Object{"apiVersion": "v1", "kind": "Pod", "metadata": Object{"name": name}, "spec": defaults.With(spec)}
}

// Submit applies a pod's manifest. The pod is deleted when the test ends.
func (n *Node) Submit(manifest Object) Pod {
	n.t.Helper()
	n.Load(Programs)
	n.Apply(manifest).Output()
	return n.Adopt(manifest["metadata"].(Object)["name"].(string))
}

// Adopt returns an existing pod, and deletes it when the test ends.
func (n *Node) Adopt(name string) Pod {
	n.t.Cleanup(func() {
		if n.t.Failed() {
			n.t.Log(n.Dev("kubectl", "events", "--for", "pod/"+name).Wait().Stdout)
		}
		n.Kubectl("delete", "pod", name, "--ignore-not-found")
	})
	return Pod{n, name}
}

// NewPod submits a pod under a fresh name.
func (n *Node) NewPod(runtime Runtime, spec Object, containers ...Object) Pod {
	n.t.Helper()
	containersStarted++
	return n.Submit(PodManifest(runtime, fmt.Sprintf("test-%d", containersStarted), spec, containers...))
}

// PodStatus is the part of a pod's status that tests read.
type PodStatus struct {
	Phase, PodIP                             string
	ContainerStatuses, InitContainerStatuses []ContainerStatus
}

// ContainerStatus is an entry of PodStatus.
type ContainerStatus struct {
	Name, ContainerID string
	RestartCount      int
	State             struct {
		Running    *struct{}
		Terminated *Termination
	}
}

// Termination is how a container ended.
type Termination struct {
	ExitCode        int
	Reason, Message string
}

// Status reads the pod's status.
func (p Pod) Status() PodStatus {
	p.node.t.Helper()
	return Decode[struct{ Status PodStatus }](p.node.t, p.node.Kubectl("get", "pod", p.Name, "--output", "json")).Status
}

// Container reads one container's status, which is empty until the kubelet reports it.
func (p Pod) Container(name string) ContainerStatus {
	p.node.t.Helper()
	status := p.Status()
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		if c.Name == name {
			return c
		}
	}
	return ContainerStatus{}
}

// AwaitReady returns once all the pod's containers run and pass their probes.
func (p Pod) AwaitReady() {
	p.node.t.Helper()
	p.node.Kubectl("wait", "pod", p.Name, "--for", "condition=Ready", "--timeout", Patience.String())
}

// AwaitEnd returns how a container ended.
func (p Pod) AwaitEnd(container string) Termination {
	p.node.t.Helper()
	var end *Termination
	Eventually(p.node.t, func() error {
		if end = p.Container(container).State.Terminated; end == nil {
			return fmt.Errorf("%s of %s has not ended; its log:\n%s", container, p.Name, p.Log(container))
		}
		return nil
	})
	return *end
}

// Log returns what a container has printed so far.
func (p Pod) Log(container string) string {
	p.node.t.Helper()
	return p.node.Dev("kubectl", "logs", p.Name, "--container", container).Wait().Stdout
}

// Output waits for a container to succeed, and returns its log.
func (p Pod) Output(container string) string {
	p.node.t.Helper()
	if end := p.AwaitEnd(container); end.ExitCode != 0 {
		p.node.t.Fatalf("%s of %s failed with %+v; its log:\n%s", container, p.Name, end, p.Log(container))
	}
	return p.Log(container)
}

// AwaitLog returns once a container has printed a text.
func (p Pod) AwaitLog(container, text string) {
	p.node.t.Helper()
	Eventually(p.node.t, func() error {
		end := p.Container(container).State.Terminated
		log := p.Log(container)
		if strings.Contains(log, text) {
			return nil
		}
		if end != nil {
			p.node.t.Fatalf("%s of %s ended with %+v before it printed %q:\n%s", container, p.Name, *end, text, log)
		}
		return fmt.Errorf("%s of %s has not printed %q:\n%s", container, p.Name, text, log)
	})
}

// AwaitEvent returns the pod's events, once they hold a text.
func (p Pod) AwaitEvent(text string) (events string) {
	p.node.t.Helper()
	Eventually(p.node.t, func() error {
		if events = p.node.Kubectl("events", "--for", "pod/"+p.Name); !strings.Contains(events, text) {
			return fmt.Errorf("no event of %s says %q:\n%s", p.Name, text, events)
		}
		return nil
	})
	return events
}

// Resources is what a node tells Kubernetes that it has.
type Resources struct{ Capacity, Allocatable map[string]string }

// Resources reads the node's status.
func (n *Node) Resources() Resources {
	n.t.Helper()
	return Decode[Resources](n.t, n.Kubectl("get", "nodes", "--output", "jsonpath={.items[0].status}"))
}

// AwaitAllocatable returns once the node offers pods so many cores and blocks.
func (n *Node) AwaitAllocatable(cores, blocks int) {
	n.t.Helper()
	Eventually(n.t, func() error {
		if have := n.Resources().Allocatable; have[Cores] != fmt.Sprint(cores) || have[Blocks] != fmt.Sprint(blocks) {
			return fmt.Errorf("the node offers %v, want %d cores and %d blocks", have, cores, blocks)
		}
		return nil
	})
}
