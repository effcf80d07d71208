// Package granttest stands in for the kubelet's records of what it has assigned.
package granttest

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/kubelet/pkg/apis/podresources/v1"

	"skerry.io/skerry/runtime-shim/grant"
)

// Namespace holds every pod.
const Namespace = "default"

// Kubelet serves the PodResources API.
type Kubelet struct {
	grant.Kubelet
	api.UnimplementedPodResourcesListerServer

	mu       sync.Mutex
	pods     []*api.PodResources // Guarded by mu.
	refusals int                 // Guarded by mu.
}

// Start runs a kubelet until the test ends.
func Start(t *testing.T) *Kubelet {
	t.Helper()
	// t.TempDir can be too long for a socket address.
	root, err := os.MkdirTemp("", "kubelet")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(root)) })
	for _, dir := range []string{"pod-resources", "device-plugins"} {
		require.NoError(t, os.Mkdir(filepath.Join(root, dir), 0o700))
	}
	k := &Kubelet{Kubelet: grant.Kubelet{Root: root}}
	Serve(t, filepath.Join(root, "pod-resources/kubelet.sock"), func(s *grpc.Server) { api.RegisterPodResourcesListerServer(s, k) })
	return k
}

// Serve runs a gRPC server until the test ends or the server is stopped.
func Serve(t *testing.T, socket string, register func(*grpc.Server)) *grpc.Server {
	t.Helper()
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return server
}

// Assign records a pod with one container that holds a grant.
func (k *Kubelet) Assign(pod, container string, g grant.Grant) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pods = append(k.pods, &api.PodResources{Namespace: Namespace, Name: pod, Containers: []*api.ContainerResources{{
		Name: container,
		Devices: []*api.ContainerDevices{
			{ResourceName: grant.CoresResource, DeviceIds: g.Cores},
			{ResourceName: grant.BlocksResource, DeviceIds: g.Blocks},
			{ResourceName: "example.com/gpu", DeviceIds: []string{"gpu0"}},
		},
	}}})
}

// AssignOther adds a container that holds one device of another resource to the last pod.
func (k *Kubelet) AssignOther(container, resource, id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	pod := k.pods[len(k.pods)-1]
	pod.Containers = append(pod.Containers, &api.ContainerResources{
		Name: container, Devices: []*api.ContainerDevices{{ResourceName: resource, DeviceIds: []string{id}}},
	})
}

// Throttle answers the next calls as the kubelet's rate limiter does.
func (k *Kubelet) Throttle(calls int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.refusals = calls
}

// List implements the API.
func (k *Kubelet) List(context.Context, *api.ListPodResourcesRequest) (*api.ListPodResourcesResponse, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.refusals > 0 {
		k.refusals--
		return nil, status.Error(codes.ResourceExhausted, "rejected by rate limit")
	}
	return &api.ListPodResourcesResponse{PodResources: k.pods}, nil
}

// Annotations returns what containerd writes on a container of the pod "job", or on its sandbox if the name is empty.
func Annotations(container string) map[string]string {
	kind := "container"
	if container == "" {
		kind = "sandbox"
	}
	return map[string]string{
		"io.kubernetes.cri.container-type":    kind,
		"io.kubernetes.cri.container-name":    container,
		"io.kubernetes.cri.sandbox-id":        "sandbox",
		"io.kubernetes.cri.sandbox-namespace": Namespace,
		"io.kubernetes.cri.sandbox-name":      "job",
		"io.kubernetes.cri.sandbox-uid":       "uid",
	}
}
