package grant

import (
	"context"
	"fmt"
	"slices"
	"time"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/numa"
	"skerry.io/skerry/runtime-shim/pool"
)

// runClaim takes any resources that are free and that the kubelet has not promised to a pod.
type runClaim struct {
	size     Size
	assigned func(context.Context) (Grant, error)
}

// ForRun claims resources for a docker-style run.
func ForRun(size Size, kubelet Kubelet) Claim {
	return runClaim{size: size, assigned: kubelet.Assigned}
}

func (c runClaim) Size() Size { return c.size }

func (runClaim) FromKubelet() bool { return false }

// Wiping takes longer for larger enclaves, and a run usually follows one like itself.
func (c runClaim) patience() time.Duration {
	return 10*time.Second + time.Duration(c.size.Blocks)*50*time.Millisecond
}

func (c runClaim) place(ctx context.Context, state pool.State) (pool.Placement, error) {
	assigned, err := c.assigned(ctx)
	if err != nil {
		return pool.Placement{}, err
	}
	promised, err := assigned.parse()
	if err != nil {
		return pool.Placement{}, err
	}
	free := availableTo(state, promised, abi.ResourceFree)
	if c.size.fits(free.size()) {
		return free.choose(c.size), nil
	}
	err = fmt.Errorf("this container asks for %s, but only %s are free: lower --cpus or --memory, or stop a container or pod that holds the rest (see `skerry status`)",
		c.size, free.size())
	if c.size.fits(availableTo(state, promised, abi.ResourceFree, abi.ResourceReturning).size()) {
		err = pending{err}
	}
	return pool.Placement{}, err
}

func (s Size) fits(room Size) bool { return s.Cores <= room.Cores && s.Blocks <= room.Blocks }

// supply holds cores and blocks by NUMA node. Each is named as a Placement names it.
type supply struct{ cores, blocks numa.Groups[uint32] }

// availableTo returns what a run may take of the resources in the given states.
func availableTo(state pool.State, promised pool.Placement, states ...uint32) supply {
	s := supply{cores: numa.Groups[uint32]{}, blocks: numa.Groups[uint32]{}}
	for i := range state.Cores {
		if core := &state.Cores[i]; slices.Contains(states, core.State) && !slices.Contains(promised.CPUs, core.CPU) {
			s.cores.Add(core.Node, core.CPU)
		}
	}
	// Pods are owed the blocks that their enclaves do not hold yet.
	owed, fromKubelet := countByNode(promised.Nodes), state.FromKubelet()
	for _, block := range state.Blocks {
		if block.State == abi.ResourceUsed && fromKubelet[block.Enclave] {
			owed[block.Node]--
		}
	}
	for _, block := range state.Blocks {
		switch {
		case !slices.Contains(states, block.State):
		case owed[block.Node] > 0:
			owed[block.Node]--
		default:
			s.blocks.Add(block.Node, block.Node)
		}
	}
	return s
}

func (s supply) size() Size { return Size{Cores: s.cores.Len(), Blocks: s.blocks.Len()} }

// choose keeps cores and memory on one NUMA node if any has room, and else memory near the cores.
func (s supply) choose(size Size) pool.Placement {
	var home []uint32
	for _, node := range s.cores.Nodes() {
		if size.fits(Size{Cores: len(s.cores[node]), Blocks: len(s.blocks[node])}) {
			home = []uint32{node}
			break
		}
	}
	cpus, home := s.cores.Take(size.Cores, home)
	nodes, _ := s.blocks.Take(size.Blocks, home)
	slices.Sort(cpus)
	return pool.Placement{CPUs: cpus, Nodes: nodes}
}
