// Package claim takes cores and memory from the pool for the programs of the small node, which has no shim.
package claim

import (
	"context"
	"fmt"
	"os"
	"slices"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
)

// Request describes an enclave on the first free cores.
func Request(p pool.Pool, imagePath string, cores, blocks int) (request pool.Request, err error) {
	request.Name = fmt.Sprint("run-", os.Getpid())
	if request.Image, err = pool.ReadImage(imagePath); err != nil {
		return request, err
	}
	// The last enclave's memory may still be being wiped.
	state, err := Await(p, func(state pool.State) bool {
		return !slices.ContainsFunc(state.Blocks, func(b abi.BlockInfo) bool { return b.State == abi.ResourceReturning })
	})
	if err != nil {
		return request, err
	}
	request.Nodes = make([]uint32, blocks)
	for _, core := range state.Cores {
		if core.State == abi.ResourceFree && len(request.CPUs) < cores {
			request.CPUs = append(request.CPUs, core.CPU)
		}
	}
	if len(request.CPUs) < cores {
		return request, fmt.Errorf("only %d cores are free", len(request.CPUs))
	}
	return request, nil
}

// Await returns the first state of the pool that is ready.
func Await(p pool.Pool, ready func(pool.State) bool) (pool.State, error) {
	for {
		state, err := p.State()
		if err != nil || ready(state) {
			return state, err
		}
		if err := p.Wait(context.Background()); err != nil {
			return state, err
		}
	}
}
