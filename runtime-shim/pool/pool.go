// Package pool talks to skerry.ko, which owns the cores and memory taken from Linux.
package pool

import (
	"context"
	"errors"
	"os"

	"github.com/docker/go-units"

	"skerry.io/skerry/runtime-shim/abi"
)

// Where a node keeps Skerry's parts.
const (
	DevicePath  = "/dev/skerry"
	ImagePath   = "/usr/lib/skerry/cokernel.img"
	ProxyPath   = "/usr/lib/skerry/proxy"
	ModulePath  = "/usr/lib/skerry/skerry.ko"
	CommandPath = "/usr/bin/skerry"
)

// Where a node keeps the parts that only guests need.
const (
	DevicesPath     = "/usr/lib/skerry/devices"
	HolderPath      = "/usr/lib/skerry/pause"
	GuestKernelPath = "/usr/lib/skerry/guest/vmlinuz"
	GuestRootPath   = "/usr/lib/skerry/guest/root.img"
	// MeasurementPath is only on arm64.
	MeasurementPath = "/usr/lib/skerry/guest/measurement.json"
)

// GuardCommand is the subcommand of CommandPath that stops a container with a grant from running on Linux.
const GuardCommand = "guard"

// ErrBusy marks a request that the pool could meet once other enclaves have ended.
var ErrBusy = errors.New("the pool is busy")

// ErrNotReserved says that the module holds no cores yet.
var ErrNotReserved = errors.New("no pool is reserved: run `skerry pool reserve --cores N --memory SIZE` on the node, before the kubelet starts")

// Pool is an open /dev/skerry.
type Pool interface {
	// Reserve takes the pool from Linux: all that is asked, or nothing.
	Reserve(Reservation) error
	State() (State, error)
	// Wait returns once the pool differs from the last State.
	Wait(context.Context) error
	Log(enclave uint64) ([]byte, error)
	// Calls counts an enclave's delegated calls, indexed by system call number.
	Calls(enclave uint64) ([]uint64, error)
	// Create boots an enclave.
	Create(Request) (Enclave, error)
	Close() error
}

// Enclave holds a running co-kernel. Closing it ends the enclave and kills its proxies.
type Enclave interface {
	Info() (abi.EnclaveInfo, error)
	// NewProcess returns the descriptor for one proxy. The caller closes it.
	NewProcess() (int, error)
	// OpenGuest returns the descriptor for a guest's back ends. It polls POLLHUP once the enclave has stopped.
	OpenGuest() (*os.File, error)
	Close() error
}

// Reservation sizes the pool.
type Reservation struct {
	// CPUs names the cores. If it is empty, the module chooses Cores of them.
	CPUs   []uint32
	Cores  uint32
	Blocks uint32
}

// Placement names the resources of an enclave.
type Placement struct {
	// CPUs has the Linux number of each core.
	CPUs []uint32
	// Nodes has the NUMA node of each block.
	Nodes []uint32
}

// Request describes an enclave to boot.
type Request struct {
	Placement
	Name        string
	FromKubelet bool
	// HostsGuest has the co-kernel run a VM, and no process.
	HostsGuest bool
	// Secure has the monitor protect that VM.
	Secure bool
	Filter []abi.FilterInstruction
	Image  []byte
}

// Flags returns the flags of the enclave, as the module takes and reports them.
func (r Request) Flags() (flags uint32) {
	if r.FromKubelet {
		flags |= abi.EnclaveFromKubelet
	}
	if r.HostsGuest {
		flags |= abi.EnclaveHostsGuest
	}
	if r.Secure {
		flags |= abi.EnclaveSecure
	}
	return flags
}

// State is the pool at one moment.
type State struct {
	Cores  []abi.CoreInfo
	Blocks []abi.BlockInfo
	// Enclaves includes those that ended most recently.
	Enclaves []abi.EnclaveInfo
}

// FromKubelet tells, for each enclave on record, whether the kubelet accounts for its resources.
func (s State) FromKubelet() map[uint64]bool {
	granted := make(map[uint64]bool, len(s.Enclaves))
	for i := range s.Enclaves {
		granted[s.Enclaves[i].ID] = s.Enclaves[i].Flags&abi.EnclaveFromKubelet != 0
	}
	return granted
}

// BlocksFor returns the fewest blocks that hold a positive number of bytes.
func BlocksFor(bytes int64) int64 {
	return (bytes-1)/abi.BlockSize + 1
}

// FormatBlocks writes the size of so many blocks for people.
func FormatBlocks(count int) string {
	return units.BytesSize(float64(count) * abi.BlockSize)
}
