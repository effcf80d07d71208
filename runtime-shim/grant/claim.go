package grant

import (
	"context"
	"errors"
	"fmt"
	"time"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
)

// Claim is a container's right to part of the pool.
type Claim interface {
	Size() Size
	FromKubelet() bool
	// place names free resources that meet the claim. Its error is a pending one if they are on their way.
	place(context.Context, pool.State) (pool.Placement, error)
	// patience is how long pending resources are worth waiting for.
	patience() time.Duration
}

// pending is a shortage that should pass by itself.
type pending struct{ error }

// CheckSize refuses a claim that even an idle pool could not meet.
func CheckSize(claim Claim, state pool.State) error {
	total := Size{Cores: len(state.Cores), Blocks: len(state.Blocks)}
	if total.Cores == 0 {
		return pool.ErrNotReserved
	}
	if claim.Size().fits(total) {
		return nil
	}
	free := availableTo(state, pool.Placement{}, abi.ResourceFree).size()
	return fmt.Errorf("this container asks for %s, but the whole pool has %s, of which %s are free: lower --cpus or --memory (in a pod, its limits), or boot the node with a larger pool",
		claim.Size(), total, free)
}

// Boot starts an enclave on the claimed resources, once earlier holders have given them back.
// It completes the request with their placement.
func Boot(ctx context.Context, p pool.Pool, claim Claim, request *pool.Request) (pool.Enclave, error) {
	waiting, cancel := context.WithTimeout(ctx, claim.patience())
	defer cancel()
	request.FromKubelet = claim.FromKubelet()
	for {
		state, err := p.State()
		if err != nil {
			return nil, err
		}
		if request.Placement, err = claim.place(ctx, state); err == nil {
			var enclave pool.Enclave
			if enclave, err = p.Create(*request); err == nil {
				return enclave, nil
			}
		}
		// The module is busy if another container took the same resources first.
		if !errors.As(err, &pending{}) && !errors.Is(err, pool.ErrBusy) {
			return nil, err
		}
		if waitErr := p.Wait(waiting); waitErr != nil {
			return nil, fmt.Errorf("%w (gave up waiting: %w)", err, waitErr)
		}
	}
}
