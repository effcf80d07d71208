package plugin

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// resource answers the kubelet for the pool's cores, or for its memory.
type resource struct {
	api.UnimplementedDevicePluginServer
	name    string
	choices *lastChoice

	mu      sync.Mutex
	known   bool          // Whether the pool has been read. Guarded by mu.
	devices []device      // Replaced, never modified. Guarded by mu.
	changed chan struct{} // Closed when devices is replaced. Guarded by mu.
}

func newResource(name string, choices *lastChoice) *resource {
	return &resource{name: name, choices: choices, changed: make(chan struct{})}
}

func (r *resource) update(devices []device) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known && slices.Equal(r.devices, devices) {
		return
	}
	close(r.changed)
	r.known, r.devices, r.changed = true, devices, make(chan struct{})
}

func (r *resource) current() (devices []device, known bool, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.devices, r.known, r.changed
}

func (*resource) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{GetPreferredAllocationAvailable: true}, nil
}

func (r *resource) ListAndWatch(_ *api.Empty, stream grpc.ServerStreamingServer[api.ListAndWatchResponse]) error {
	for {
		devices, known, changed := r.current()
		// A restarted kubelet evicts pods whose devices are missing from the first list.
		if known {
			if err := stream.Send(listOf(devices)); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return nil
		}
	}
}

func listOf(devices []device) *api.ListAndWatchResponse {
	list := &api.ListAndWatchResponse{}
	for _, d := range devices {
		health := api.Healthy
		if d.withheld {
			health = api.Unhealthy
		}
		topology := &api.TopologyInfo{Nodes: []*api.NUMANode{{ID: int64(d.node)}}}
		list.Devices = append(list.Devices, &api.Device{ID: d.id, Health: health, Topology: topology})
	}
	return list
}

func (r *resource) GetPreferredAllocation(_ context.Context, request *api.PreferredAllocationRequest) (*api.PreferredAllocationResponse, error) {
	devices, _, _ := r.current()
	response := &api.PreferredAllocationResponse{}
	for _, container := range request.ContainerRequests {
		ids := r.choices.prefer(r.name, devices, container)
		response.ContainerResponses = append(response.ContainerResponses, &api.ContainerPreferredAllocationResponse{DeviceIDs: ids})
	}
	return response, nil
}

// Allocate adds only the guard. The shim learns the grant from the kubelet.
func (*resource) Allocate(_ context.Context, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	return allocation(request, guardDevice), nil
}

// allocation gives each container of a request one CDI device.
func allocation(request *api.AllocateRequest, cdiDevice string) *api.AllocateResponse {
	response := &api.AllocateResponse{}
	for range request.ContainerRequests {
		response.ContainerResponses = append(response.ContainerResponses,
			&api.ContainerAllocateResponse{CdiDevices: []*api.CDIDevice{{Name: cdiDevice}}})
	}
	return response
}
