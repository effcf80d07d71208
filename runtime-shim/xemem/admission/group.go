// Package admission decides which containers get /dev/xpmem, and with whom each of them shares.
package admission

import (
	"context"
	"fmt"
	"regexp"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/xemem"
)

// Group names the group of a container that is being created. Each kind of group has a prefix of its own,
// and no part of a name holds a slash, so two groups never get one name.
func Group(ctx context.Context, container specs.State, criSocket string) (string, error) {
	if bundle.MayBeInPod(container.Annotations) {
		return groupInPod(ctx, container.ID, criSocket)
	}
	if name, found := container.Annotations[xemem.GroupKey]; found {
		return "annotation:" + name, checkName("annotation", name)
	}
	// An id is unique only in its containerd namespace.
	return fmt.Sprintf("container:%.12s/%d", container.ID, container.Pid), nil
}

func groupInPod(ctx context.Context, id, criSocket string) (string, error) {
	pod, err := findPod(ctx, id, criSocket)
	if err != nil {
		return "", err
	}
	metadata := pod.GetMetadata()
	if name, found := pod.GetLabels()[xemem.GroupKey]; found {
		return "label:" + metadata.GetNamespace() + "/" + name, checkName("pod's label", name)
	}
	// The UID tells pods apart. The name is for people, and the whole of it might not fit.
	return fmt.Sprintf("pod:%s/%.63s/%s", metadata.GetNamespace(), metadata.GetName(), metadata.GetUid()), nil
}

// checkName applies Kubernetes' rule for the value of a label, but refuses an empty one.
func checkName(source, name string) error {
	if regexp.MustCompile(`^[[:alnum:]]([[:alnum:]_.-]{0,61}[[:alnum:]])?$`).MatchString(name) {
		return nil
	}
	return fmt.Errorf("the %s %s is %q, which is not a group's name: use 1 to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end",
		source, xemem.GroupKey, name)
}
