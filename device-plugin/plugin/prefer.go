package plugin

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/numa"
	"skerry.io/skerry/runtime-shim/pool"
)

// lastChoice keeps a container's cores and memory together. The kubelet names no container when it
// asks, but it admits one at a time, and asks for both of its resources in either order. So the
// second answer follows the first. A wrong pairing costs only locality, and the kubelet's topology
// manager can enforce what is merely preferred here.
type lastChoice struct {
	mu       sync.Mutex
	resource string   // Empty unless a first answer awaits its second. Guarded by mu.
	nodes    []uint32 // Guarded by mu.
	// freeCores counts those of each NUMA node that no enclave is using. Guarded by mu.
	freeCores map[uint32]int
}

func (l *lastChoice) observe(state pool.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.freeCores = map[uint32]int{}
	for i := range state.Cores {
		if core := &state.Cores[i]; core.State == abi.ResourceFree || core.State == abi.ResourceReturning {
			l.freeCores[core.Node]++
		}
	}
}

// homeOfMemory guesses where the cores will be, when the kubelet asks for memory first: on the node
// with the most free cores, of those that can give all the memory. The caller holds mu.
func (l *lastChoice) homeOfMemory(devices []device, request *api.ContainerPreferredAllocationRequest) []uint32 {
	nodes := slices.Sorted(maps.Keys(l.freeCores))
	slices.SortStableFunc(nodes, func(a, b uint32) int { return cmp.Compare(l.freeCores[b], l.freeCores[a]) })
	for _, node := range nodes {
		if _, used := choose(devices, request, []uint32{node}); slices.Equal(used, []uint32{node}) {
			return used
		}
	}
	return nil
}

func (l *lastChoice) prefer(resource string, devices []device, request *api.ContainerPreferredAllocationRequest) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.resource != "" && l.resource != resource {
		ids, _ := choose(devices, request, l.nodes)
		l.resource = ""
		return ids
	}
	var near []uint32
	if resource == grant.BlocksResource {
		near = l.homeOfMemory(devices, request)
	}
	ids, nodes := choose(devices, request, near)
	l.resource, l.nodes = resource, nodes
	return ids
}

// choose picks devices from few NUMA nodes, the near ones first, and says which nodes it used.
func choose(devices []device, request *api.ContainerPreferredAllocationRequest, near []uint32) ([]string, []uint32) {
	required := map[string]bool{} // Has an entry for each device on offer.
	for _, id := range request.AvailableDeviceIDs {
		required[id] = false
	}
	for _, id := range request.MustIncludeDeviceIDs {
		required[id] = true
	}
	var home []uint32
	optional := numa.Groups[string]{}
	for _, d := range devices {
		if isRequired, offered := required[d.id]; offered && !isRequired {
			optional.Add(d.node, d.id)
		} else if isRequired && !slices.Contains(home, d.node) {
			home = append(home, d.node)
		}
	}
	ids, nodes := optional.Take(int(request.AllocationSize)-len(request.MustIncludeDeviceIDs), slices.Concat(home, near))
	return append(ids, request.MustIncludeDeviceIDs...), append(home, nodes...)
}
