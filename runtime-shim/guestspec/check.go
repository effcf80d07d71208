// Package guestspec turns a container's OCI specification, which describes it on the node, into the
// requests that create it in a guest. It refuses what cannot cross.
package guestspec

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/runtime-shim/bundle"
)

// Unsupported is the form of every refusal.
func Unsupported(what, fix string) error {
	return fmt.Errorf("a VM does not support %s: %s: %w", what, fix, errdefs.ErrNotImplemented)
}

const useAnotherClass = "remove it, or use the kitten class"

// isolated lists the namespaces that a guest cannot share with the node, with their names in /proc.
var isolated = []struct {
	kind         specs.LinuxNamespaceType
	file, option string
}{
	{specs.NetworkNamespace, "net", "hostNetwork (--network host)"},
	{specs.PIDNamespace, "pid", "hostPID (--pid host)"},
	{specs.IPCNamespace, "ipc", "hostIPC (--ipc host)"},
	{specs.UTSNamespace, "uts", "the node's UTS namespace (--uts host)"},
}

// Namespace returns the path of the namespace that the container joins, which is empty for a new one.
// It returns false if the container stays in the node's.
func Namespace(spec *specs.Spec, kind specs.LinuxNamespaceType) (path string, found bool) {
	for _, namespace := range spec.Linux.Namespaces {
		if namespace.Type == kind {
			return namespace.Path, true
		}
	}
	return "", false
}

// CheckIsolation refuses a sandbox, or a container outside a pod, that would share more than files with the node.
func CheckIsolation(spec *specs.Spec) error {
	for _, namespace := range isolated {
		path, found := Namespace(spec, namespace.kind)
		if !found || sameFile(path, "/proc/self/ns/"+namespace.file) {
			return Unsupported(namespace.option, useAnotherClass)
		}
		// The guest takes over the interfaces of a network namespace, so no process may be using that.
		if strings.HasPrefix(path, "/proc/") || (path != "" && namespace.kind != specs.NetworkNamespace) {
			return Unsupported(fmt.Sprintf("joining another container's %s namespace", namespace.kind), "put both containers in one pod")
		}
	}
	return nil
}

func sameFile(path, other string) bool {
	a, errA := os.Stat(path)
	b, errB := os.Stat(other)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// Check refuses what no container of a guest can have.
func Check(b *bundle.Bundle) error {
	spec := &b.Spec
	_, userNamespace := Namespace(spec, specs.UserNamespace)
	switch {
	case spec.Root == nil:
		return fmt.Errorf("the container's specification has no root: use an image: %w", errdefs.ErrInvalidArgument)
	case len(spec.Process.Args) == 0:
		return bundle.ErrNoCommand
	case userNamespace || slices.ContainsFunc(spec.Mounts, func(m specs.Mount) bool { return len(m.UIDMappings)+len(m.GIDMappings) > 0 }):
		return Unsupported("user namespaces (hostUsers: false, --userns)", "remove the setting, since the guest's root is not the node's anyway")
	case len(spec.Linux.NetDevices) > 0:
		return Unsupported("the node's network devices", useAnotherClass)
	}
	return nil
}
