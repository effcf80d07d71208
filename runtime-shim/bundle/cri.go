package bundle

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// CRI is what containerd's CRI service says of a container. containerd writes these annotations
// after any that come from the pod.
type CRI struct {
	IsSandbox                     bool
	SandboxID                     string
	PodNamespace, PodName, PodUID string
	ContainerName                 string
}

const (
	criNamespace = "k8s.io"
	criPrefix    = "io.kubernetes.cri."
	criKind      = criPrefix + "container-type"
)

// MayBeInPod is true of every container of a pod, which cannot remove the annotation that it looks for.
func MayBeInPod(annotations map[string]string) bool {
	_, found := annotations[criKind]
	return found
}

// CRI tells whether a container of the given containerd namespace claims to be part of a pod.
func (b *Bundle) CRI(namespace string) (CRI, bool) {
	annotations := b.Spec.Annotations
	kind, found := annotations[criKind]
	if !found || namespace != criNamespace {
		return CRI{}, false
	}
	return CRI{
		IsSandbox:     kind == "sandbox",
		SandboxID:     annotations[criPrefix+"sandbox-id"],
		PodNamespace:  annotations[criPrefix+"sandbox-namespace"],
		PodName:       annotations[criPrefix+"sandbox-name"],
		PodUID:        annotations[criPrefix+"sandbox-uid"],
		ContainerName: annotations[criPrefix+"container-name"],
	}, true
}

// NotInPod refuses a container whose sandbox this shim has not admitted.
func NotInPod(class string) error {
	return fmt.Errorf("this container has io.kubernetes.cri annotations, but is not part of a running %s pod: remove the annotations, or recreate the pod", class)
}

// TerminationLog returns the node's path of the file that becomes the container's termination
// message, if it has one. The pod chooses where that is mounted, and the kubelet where it lies.
func (b *Bundle) TerminationLog(cri CRI) string {
	directory := "/pods/" + cri.PodUID + "/containers/" + cri.ContainerName + "/"
	for _, mount := range b.Spec.Mounts {
		if _, name, found := strings.Cut(mount.Source, directory); found && !strings.Contains(name, "/") {
			return mount.Source
		}
	}
	return ""
}

// AddTerminationMessage appends to the file that TerminationLog has named, if it has named one.
func AddTerminationMessage(path, message string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(message)
	return errors.Join(err, file.Close())
}
