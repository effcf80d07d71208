// Package xememtest stands in for the parts of a node that XEMEM's commands need.
package xememtest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"skerry.io/skerry/runtime-shim/grant/granttest"
)

// InstallSpec copies the image's CDI specification from a checkout to a node's root. /dev/null stands
// in for the device.
func InstallSpec(t *testing.T, checkout, root string) {
	t.Helper()
	const path, device = "etc/cdi/skerry-xemem.json", `"path": "/dev/xpmem"`
	spec, err := os.ReadFile(filepath.Join(checkout, "distro/overlay", path))
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(path)), 0o755))
	edited := strings.Replace(string(spec), device, device+`, "hostPath": "/dev/null"`, 1)
	require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(edited), 0o644))
}

// Pod has one container.
type Pod struct {
	Namespace, Name, UID, Container string
	Labels                          map[string]string
}

type runtimeService struct {
	cri.UnimplementedRuntimeServiceServer
	pods []Pod
}

// ServeCRI runs a CRI service until the test ends, and returns its socket.
func ServeCRI(t *testing.T, pods ...Pod) string {
	t.Helper()
	// t.TempDir can be too long for a socket address.
	dir, err := os.MkdirTemp("", "cri")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "cri.sock")
	granttest.Serve(t, socket, func(s *grpc.Server) { cri.RegisterRuntimeServiceServer(s, runtimeService{pods: pods}) })
	return socket
}

// ListContainers takes a prefix for an id, as containerd does.
func (r runtimeService) ListContainers(_ context.Context, request *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	response := &cri.ListContainersResponse{}
	for _, pod := range r.pods {
		if strings.HasPrefix(pod.Container, request.GetFilter().GetId()) {
			response.Containers = append(response.Containers, &cri.Container{Id: pod.Container, PodSandboxId: "sandbox-" + pod.UID})
		}
	}
	return response, nil
}

func (r runtimeService) ListPodSandbox(_ context.Context, request *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	response := &cri.ListPodSandboxResponse{}
	for _, pod := range r.pods {
		if id := "sandbox-" + pod.UID; strings.HasPrefix(id, request.GetFilter().GetId()) {
			metadata := &cri.PodSandboxMetadata{Namespace: pod.Namespace, Name: pod.Name, Uid: pod.UID}
			response.Items = append(response.Items, &cri.PodSandbox{Id: id, Metadata: metadata, Labels: pod.Labels})
		}
	}
	return response, nil
}
