package admission

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// CRISocket is where containerd usually listens.
const CRISocket = "/run/containerd/containerd.sock"

const criTimeout = 30 * time.Second

// findPod asks containerd what the kubelet has told it about a container's pod.
//
// It runs within StartContainer, while the pod's shim is busy creating the container. The list calls
// read only containerd's memory, under locks that StartContainer does not keep. A status call might
// wait for that shim.
func findPod(ctx context.Context, id, socket string) (*cri.PodSandbox, error) {
	unanswered := func(err error) error {
		return fmt.Errorf("cannot learn the container's pod, which decides its XEMEM group: %w: containerd must serve CRI at %s", err, socket)
	}
	connection, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, unanswered(err)
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, criTimeout)
	defer cancel()
	client := cri.NewRuntimeServiceClient(connection)

	containers, err := client.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{Id: id}})
	if err != nil {
		return nil, unanswered(err)
	}
	container, found := withID(containers.GetContainers(), id)
	if !found {
		return nil, fmt.Errorf("container %s has io.kubernetes.cri annotations, but is not part of a pod: remove the annotations", id)
	}
	pods, err := client.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{Filter: &cri.PodSandboxFilter{Id: container.PodSandboxId}})
	if err != nil {
		return nil, unanswered(err)
	}
	pod, _ := withID(pods.GetItems(), container.PodSandboxId)
	if pod.GetMetadata().GetNamespace() == "" || pod.GetMetadata().GetUid() == "" {
		return nil, fmt.Errorf("containerd knows no namespace and UID for the pod of container %s: recreate the pod", id)
	}
	return pod, nil
}

// withID wants the whole id, where containerd's filters also take a prefix.
func withID[T interface{ GetId() string }](items []T, id string) (none T, found bool) {
	for _, item := range items {
		if item.GetId() == id {
			return item, true
		}
	}
	return none, false
}
