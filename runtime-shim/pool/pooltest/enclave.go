package pooltest

import (
	"os"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
)

type enclave struct {
	pool *Pool
	id   uint64
}

func (e enclave) Info() (abi.EnclaveInfo, error) {
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	return e.pool.state.Enclaves[e.id-1], nil
}

func (enclave) NewProcess() (int, error) { return unix.Open(os.DevNull, unix.O_CLOEXEC, 0) }

func (e enclave) Close() error {
	e.pool.Edit(func(s *pool.State) {
		s.Enclaves[e.id-1].State = abi.EnclaveEnded
		e.pool.hangUp(e.id)
		eachResource(s, func(state *uint32, holder *uint64) {
			if *holder == e.id {
				*state = abi.ResourceReturning
			}
		})
	})
	return nil
}

// OpenGuest returns a pipe, which hangs up when the enclave stops.
func (e enclave) OpenGuest() (*os.File, error) {
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	switch info := &e.pool.state.Enclaves[e.id-1]; {
	case info.Flags&abi.EnclaveHostsGuest == 0:
		return nil, unix.EINVAL
	case info.State != abi.EnclaveRunning:
		return nil, unix.ESRCH
	}
	guest, far, err := os.Pipe()
	if err == nil {
		e.pool.guests[e.id] = append(e.pool.guests[e.id], far)
	}
	return guest, err
}

// Crash stops an enclave for a reason.
func (p *Pool) Crash(id uint64, reason string) {
	p.Edit(func(s *pool.State) {
		s.Enclaves[id-1].State = abi.EnclaveCrashed
		copy(s.Enclaves[id-1].Reason[:], reason)
		p.hangUp(id)
	})
}

// hangUp needs mu.
func (p *Pool) hangUp(id uint64) {
	for _, far := range p.guests[id] {
		_ = far.Close()
	}
	delete(p.guests, id)
}
