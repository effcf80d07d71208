package grant

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
)

// podClaim names the exact resources that the kubelet chose.
type podClaim struct{ pool.Placement }

// ForPod claims what the kubelet has granted to a container.
func ForPod(g Grant) (Claim, error) {
	placement, err := g.Placement()
	return podClaim{placement}, err
}

// ForVM claims the grants of all a pod's containers. The kubelet gives an init container's devices to
// later containers again, and each device counts once.
func ForVM(p Pod, class string) (Claim, error) {
	if len(p) == 0 {
		return nil, noGrant(class)
	}
	var all Grant
	for _, g := range p {
		all.Cores, all.Blocks = append(all.Cores, g.Cores...), append(all.Blocks, g.Blocks...)
	}
	return ForPod(all)
}

func (c podClaim) Size() Size { return Size{Cores: len(c.CPUs), Blocks: len(c.Nodes)} }

func (podClaim) FromKubelet() bool { return true }

// The kubelet reassigns the resources of a force-deleted pod at once, while that pod may still have
// the usual grace period of 30 s to run.
func (podClaim) patience() time.Duration { return 45 * time.Second }

func (c podClaim) place(_ context.Context, state pool.State) (pool.Placement, error) {
	fromKubelet := state.FromKubelet()
	coming := func(resourceState uint32, holder uint64) bool {
		return resourceState == abi.ResourceReturning || (resourceState == abi.ResourceUsed && fromKubelet[holder])
	}
	var delay error

	for _, cpu := range c.CPUs {
		index := slices.IndexFunc(state.Cores, func(core abi.CoreInfo) bool { return core.CPU == cpu })
		if index < 0 {
			return c.Placement, fmt.Errorf("the granted CPU %d is not in the pool: recreate the pod", cpu)
		}
		switch core := &state.Cores[index]; {
		case core.State == abi.ResourceFree:
		case core.State == abi.ResourceLost:
			return c.Placement, fmt.Errorf("the granted CPU %d is lost (%s): recreate the pod, and reboot the node to get the core back",
				cpu, unix.ByteSliceToString(core.Reason[:]))
		case coming(core.State, core.Enclave):
			delay = pending{fmt.Errorf("the granted CPU %d is still held by enclave %d: see `skerry status`, and recreate the pod", cpu, core.Enclave)}
		default:
			return c.Placement, fmt.Errorf("the granted CPU %d is held by enclave %d, a docker-style run: stop that, or recreate the pod", cpu, core.Enclave)
		}
	}

	free, soon := map[uint32]int{}, map[uint32]int{}
	for _, block := range state.Blocks {
		if block.State == abi.ResourceFree {
			free[block.Node]++
		} else if coming(block.State, block.Enclave) {
			soon[block.Node]++
		}
	}
	for node, granted := range countByNode(c.Nodes) {
		if free[node] >= granted {
			continue
		}
		shortage := fmt.Errorf("the grant has %s on NUMA node %d, but only %s are free: see `skerry status`, and recreate the pod",
			pool.FormatBlocks(granted), node, pool.FormatBlocks(free[node]))
		if free[node]+soon[node] < granted {
			return c.Placement, shortage
		}
		delay = pending{shortage}
	}
	return c.Placement, delay
}

func countByNode(nodes []uint32) map[uint32]int {
	counts := map[uint32]int{}
	for _, node := range nodes {
		counts[node]++
	}
	return counts
}
