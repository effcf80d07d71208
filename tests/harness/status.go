package harness

import (
	"fmt"
	"strings"
)

// Status is the part of "skerry status --json" that tests read.
type Status struct {
	Pool struct {
		Cores, MemoryBytes struct{ Total, Free int64 }
		CPUs               []int
		LostCores          []struct{ Reason string }
	}
	Enclaves []Enclave
}

// Idle tells whether every core and byte of the pool is free.
func (s Status) Idle() bool {
	return len(s.Enclaves) == 0 && s.Pool.Cores.Free == s.Pool.Cores.Total && s.Pool.MemoryBytes.Free == s.Pool.MemoryBytes.Total
}

// Enclave is an entry of Status.
type Enclave struct {
	ID                       int
	Name, Class              string
	Cores                    []int
	MemoryBytes, KernelBytes int64
	Counters                 struct{ DelegatedCalls, BusyNanoseconds int }
	Exits                    map[string]int
}

// Grant is what "probe grant" prints.
type Grant struct {
	Kernel      string
	Cores       int
	MemoryBytes int64
}

// InEnclave tells whether the probe ran under the co-kernel.
func (g Grant) InEnclave() bool { return strings.Contains(g.Kernel, "Skerry") }

// Is reports a probe that saw anything but an enclave of this size. The co-kernel may keep a little.
func (g Grant) Is(cores int, memoryBytes int64) error {
	if !g.InEnclave() || g.Cores != cores || g.MemoryBytes > memoryBytes || g.MemoryBytes < memoryBytes-16*MiB {
		return fmt.Errorf("the program sees %+v, want an enclave of %d cores and %d bytes", g, cores, memoryBytes)
	}
	return nil
}

// guestOverhead is the most that the VMM and a small guest's Linux may keep of a grant.
const guestOverhead = 96 * MiB

// IsGuest reports a probe that saw anything but Linux in a VM of this size.
func (g Grant) IsGuest(cores int, memoryBytes int64) error {
	if g.InEnclave() || g.Cores != cores || g.MemoryBytes > memoryBytes || g.MemoryBytes < memoryBytes-guestOverhead {
		return fmt.Errorf("the program sees %+v, want a guest of %d cores and %d bytes", g, cores, memoryBytes)
	}
	return nil
}

// Status asks the node about its pool.
func (n *Node) Status() Status {
	n.t.Helper()
	return Decode[Status](n.t, n.Exec("skerry", "status", "--json").Output())
}

// OnlyEnclave returns the one enclave that is running.
func (n *Node) OnlyEnclave() Enclave {
	n.t.Helper()
	enclaves := n.Status().Enclaves
	if len(enclaves) != 1 {
		n.t.Fatalf("want one enclave, got %+v", enclaves)
	}
	return enclaves[0]
}

// AwaitIdlePool returns once every core and byte is free.
func (n *Node) AwaitIdlePool() {
	n.t.Helper()
	Eventually(n.t, func() error {
		if s := n.Status(); !s.Idle() {
			return fmt.Errorf("the pool is not idle: %+v", s)
		}
		return nil
	})
}
