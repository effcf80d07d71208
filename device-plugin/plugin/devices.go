package plugin

import (
	"slices"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/numa"
	"skerry.io/skerry/runtime-shim/pool"
)

// device is a core, or a token for one block. Devices never leave the list, and their ids follow
// from the pool alone, so they survive every restart.
type device struct {
	id       string
	node     uint32
	withheld bool
}

// withholds tells whether a resource is out of the kubelet's reach. What a pod's enclave holds or is
// giving back stays on offer: the kubelet counts that itself, and the next pod's shim waits for it.
func withholds(fromKubelet map[uint64]bool, state uint32, holder uint64) bool {
	granted, onRecord := fromKubelet[holder]
	switch state {
	case abi.ResourceFree:
		return false
	case abi.ResourceUsed:
		return onRecord && !granted
	case abi.ResourceReturning:
		return !granted
	}
	return true
}

func coreDevices(state pool.State) []device {
	fromKubelet := state.FromKubelet()
	var devices []device
	for _, core := range state.Cores {
		devices = append(devices, device{grant.CoreID(core.CPU), core.Node, withholds(fromKubelet, core.State, core.Enclave)})
	}
	return devices
}

// withheldBlocks counts the blocks out of the kubelet's reach, on each NUMA node that has any.
func withheldBlocks(state pool.State) map[uint32]int {
	fromKubelet, counts := state.FromKubelet(), map[uint32]int{}
	for _, block := range state.Blocks {
		if withholds(fromKubelet, block.State, block.Enclave) {
			counts[block.Node]++
		}
	}
	return counts
}

// blockDevices withholds the last tokens of each node that no pod holds. Withholding one that a pod
// holds would take nothing from what the kubelet can still assign.
func blockDevices(state pool.State, withheld map[uint32]int, assigned []string) []device {
	held := make(map[string]bool, len(assigned))
	for _, id := range assigned {
		held[id] = true
	}
	tokens := numa.Groups[device]{}
	for _, block := range state.Blocks {
		tokens.Add(block.Node, device{id: grant.BlockID(block.Node, len(tokens[block.Node])), node: block.Node})
	}
	var devices []device
	for _, node := range tokens.Nodes() {
		remaining := withheld[node]
		for i, token := range slices.Backward(tokens[node]) {
			if remaining > 0 && !held[token.id] {
				tokens[node][i].withheld = true
				remaining--
			}
		}
		devices = append(devices, tokens[node]...)
	}
	return devices
}
