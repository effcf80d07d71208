// Package pooltest is a pool in memory, for tests that have no module.
package pooltest

import (
	"context"
	"os"
	"slices"
	"sync"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
)

// FirstCPU is the Linux number of the first core.
const FirstCPU = 2

// Pool implements pool.Pool. An ended enclave's resources are returning until Wipe.
type Pool struct {
	// Logs and Counts hold what Log and Calls return, by enclave.
	Logs   map[uint64]string
	Counts map[uint64][]uint64

	mu       sync.Mutex
	guests   map[uint64][]*os.File // The far ends of each enclave's guest descriptors. Guarded by mu.
	state    pool.State            // Guarded by mu.
	requests []pool.Request        // Guarded by mu.
	changed  chan struct{}         // Closed by the first change after State. Guarded by mu.
	listed   chan struct{}         // What changed was at the last State. Guarded by mu.
}

// New returns a pool that has so many cores and blocks on each NUMA node.
func New(nodes, cores, blocks int) *Pool {
	p := &Pool{changed: make(chan struct{}), guests: map[uint64][]*os.File{}}
	for node := range uint32(nodes) {
		p.grow(node, cores, blocks)
	}
	return p
}

func (p *Pool) grow(node uint32, cores, blocks int) {
	for range cores {
		p.state.Cores = append(p.state.Cores, abi.CoreInfo{CPU: uint32(FirstCPU + len(p.state.Cores)), Node: node})
	}
	p.state.Blocks = append(p.state.Blocks, slices.Repeat([]abi.BlockInfo{{Node: node}}, blocks)...)
}

// Edit changes the pool and wakes Wait.
func (p *Pool) Edit(edit func(*pool.State)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.state)
	close(p.changed)
	p.changed = make(chan struct{})
}

// Wipe frees all that is returning.
func (p *Pool) Wipe() {
	p.Edit(func(s *pool.State) {
		eachResource(s, func(state *uint32, holder *uint64) {
			if *state == abi.ResourceReturning {
				*state, *holder = abi.ResourceFree, 0
			}
		})
	})
}

// Requests lists the enclaves created so far.
func (p *Pool) Requests() []pool.Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Reserve adds to node 0.
func (p *Pool) Reserve(r pool.Reservation) error {
	p.Edit(func(*pool.State) { p.grow(0, max(int(r.Cores), len(r.CPUs)), int(r.Blocks)) })
	return nil
}

// State returns a copy.
func (p *Pool) State() (pool.State, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listed = p.changed
	return clone(p.state), nil
}

// Wait returns after an Edit that the last State did not show.
func (p *Pool) Wait(ctx context.Context) error {
	p.mu.Lock()
	listed := p.listed
	p.mu.Unlock()
	select {
	case <-listed:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Log reads Logs.
func (p *Pool) Log(enclave uint64) ([]byte, error) { return []byte(p.Logs[enclave]), nil }

// Calls reads Counts.
func (p *Pool) Calls(enclave uint64) ([]uint64, error) { return p.Counts[enclave], nil }

// Close does nothing, so that one Pool can stand for every open.
func (*Pool) Close() error { return nil }

// Create takes all that the request names, or nothing.
func (p *Pool) Create(r pool.Request) (created pool.Enclave, err error) {
	p.Edit(func(s *pool.State) {
		info := abi.EnclaveInfo{ID: uint64(len(s.Enclaves) + 1), Flags: r.Flags(), CoreCount: uint32(len(r.CPUs)), BlockCount: uint32(len(r.Nodes))}
		copy(info.Name[:], r.Name)
		next := clone(*s)
		if !take(&next, r.Placement, info.ID) {
			err = pool.ErrBusy
			return
		}
		next.Enclaves = append(next.Enclaves, info)
		*s, p.requests, created = next, append(p.requests, r), enclave{p, info.ID}
	})
	return created, err
}

func take(s *pool.State, placement pool.Placement, id uint64) bool {
	for _, cpu := range placement.CPUs {
		i := slices.IndexFunc(s.Cores, func(c abi.CoreInfo) bool { return c.CPU == cpu && c.State == abi.ResourceFree })
		if i < 0 {
			return false
		}
		s.Cores[i].State, s.Cores[i].Enclave = abi.ResourceUsed, id
	}
	for _, node := range placement.Nodes {
		i := slices.IndexFunc(s.Blocks, func(b abi.BlockInfo) bool { return b.Node == node && b.State == abi.ResourceFree })
		if i < 0 {
			return false
		}
		s.Blocks[i].State, s.Blocks[i].Enclave = abi.ResourceUsed, id
	}
	return true
}

func clone(s pool.State) pool.State {
	return pool.State{Cores: slices.Clone(s.Cores), Blocks: slices.Clone(s.Blocks), Enclaves: slices.Clone(s.Enclaves)}
}

func eachResource(s *pool.State, visit func(state *uint32, holder *uint64)) {
	for i := range s.Cores {
		visit(&s.Cores[i].State, &s.Cores[i].Enclave)
	}
	for i := range s.Blocks {
		visit(&s.Blocks[i].State, &s.Blocks[i].Enclave)
	}
}
