package cli

import (
	"time"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/arch"
	"skerry.io/skerry/runtime-shim/pool"
)

// reportFormat rises when a field of the report changes its meaning or goes away.
const reportFormat = 1

// statusReport is what `skerry status --json` prints.
type statusReport struct {
	FormatVersion int `json:"formatVersion"`
	ABIVersion    int `json:"abiVersion"`
	Pool          struct {
		Cores       tally      `json:"cores"`
		MemoryBytes tally      `json:"memoryBytes"`
		CPUs        []int      `json:"cpus"`
		LostCores   []lostCore `json:"lostCores"`
	} `json:"pool"`
	Enclaves []enclaveReport `json:"enclaves"`
}

type tally struct {
	Total     uint64 `json:"total"`
	Free      uint64 `json:"free"`
	Used      uint64 `json:"used"`
	Returning uint64 `json:"returning"`
	Lost      uint64 `json:"lost"`
}

type lostCore struct {
	CPU    uint32 `json:"cpu"`
	Reason string `json:"reason"`
}

type enclaveReport struct {
	ID                   uint64            `json:"id"`
	Name                 string            `json:"name"`
	Class                string            `json:"class"`
	State                string            `json:"state"`
	Reason               string            `json:"reason,omitempty"`
	GrantedBy            string            `json:"grantedBy"`
	Started              time.Time         `json:"started"`
	Cores                []int             `json:"cores"`
	MemoryBytes          uint64            `json:"memoryBytes"`
	FreeBytes            uint64            `json:"freeBytes"`
	KernelBytes          uint64            `json:"kernelBytes"`
	Counters             counters          `json:"counters"`
	DelegatedCallsByName map[string]uint64 `json:"delegatedCallsByName"`
	Exits                map[string]uint64 `json:"exits,omitempty"`
}

// exitNames names the reasons for which a vCPU leaves its guest.
var exitNames = [...]string{
	abi.ExitTimer:               "timer",
	abi.ExitPeerInterrupt:       "peerInterrupt",
	abi.ExitNodeInterrupt:       "nodeInterrupt",
	abi.ExitInterruptWindow:     "interruptWindow",
	abi.ExitInterruptController: "interruptController",
	abi.ExitRegister:            "register",
	abi.ExitPort:                "port",
	abi.ExitDevice:              "device",
	abi.ExitNestedPageFault:     "nestedPageFault",
	abi.ExitHypercall:           "hypercall",
	abi.ExitOther:               "other",
}

type counters struct {
	BusyNanoseconds   uint64 `json:"busyNanoseconds"`
	DelegatedCalls    uint64 `json:"delegatedCalls"`
	MirrorFaults      uint64 `json:"mirrorFaults"`
	QuarantinedFrames uint64 `json:"quarantinedFrames"`
	OOMKills          uint64 `json:"oomKills"`
}

func (t *tally) add(state uint32, amount uint64) {
	t.Total += amount
	switch state {
	case abi.ResourceFree:
		t.Free += amount
	case abi.ResourceUsed:
		t.Used += amount
	case abi.ResourceReturning:
		t.Returning += amount
	default:
		t.Lost += amount
	}
}

func newReport(p pool.Pool, state pool.State) statusReport {
	r := statusReport{FormatVersion: reportFormat, ABIVersion: abi.ABIVersion, Enclaves: []enclaveReport{}}
	r.Pool.CPUs, r.Pool.LostCores = []int{}, []lostCore{}
	held := map[uint64][]int{}
	for _, core := range state.Cores {
		r.Pool.Cores.add(core.State, 1)
		r.Pool.CPUs = append(r.Pool.CPUs, int(core.CPU))
		switch core.State {
		case abi.ResourceUsed:
			held[core.Enclave] = append(held[core.Enclave], int(core.CPU))
		case abi.ResourceLost:
			r.Pool.LostCores = append(r.Pool.LostCores, lostCore{CPU: core.CPU, Reason: text(core.Reason[:])})
		}
	}
	for _, block := range state.Blocks {
		r.Pool.MemoryBytes.add(block.State, abi.BlockSize)
	}
	for _, info := range state.Enclaves {
		if info.State == abi.EnclaveEnded {
			continue
		}
		// This fails only for an enclave that has gone since it was listed.
		calls, _ := p.Calls(info.ID)
		r.Enclaves = append(r.Enclaves, newEnclaveReport(&info, held[info.ID], calls))
	}
	return r
}

func newEnclaveReport(info *abi.EnclaveInfo, cpus []int, calls []uint64) enclaveReport {
	e := enclaveReport{
		ID:          info.ID,
		Name:        text(info.Name[:]),
		Class:       "kitten",
		State:       "running",
		Reason:      text(info.Reason[:]),
		GrantedBy:   "operator",
		Started:     time.Unix(0, int64(info.Started)).UTC(),
		Cores:       append([]int{}, cpus...),
		MemoryBytes: uint64(info.BlockCount) * abi.BlockSize,
		FreeBytes:   info.FreeBytes,
		KernelBytes: info.KernelBytes,
		Counters: counters{
			BusyNanoseconds:   info.BusyNanoseconds,
			DelegatedCalls:    info.DelegatedCalls,
			MirrorFaults:      info.MirrorFaults,
			QuarantinedFrames: info.QuarantinedFrames,
			OOMKills:          info.OOMKills,
		},
		DelegatedCallsByName: map[string]uint64{},
	}
	if info.State == abi.EnclaveCrashed {
		e.State = "crashed"
	}
	if info.Flags&abi.EnclaveFromKubelet != 0 {
		e.GrantedBy = "kubelet"
	}
	if info.Flags&abi.EnclaveHostsGuest != 0 {
		e.Class, e.Exits = "palacios", map[string]uint64{}
		for reason, name := range exitNames {
			e.Exits[name] = info.Exits[reason]
		}
	}
	if info.Flags&abi.EnclaveSecure != 0 {
		e.Class = "hafnium"
	}
	for number, count := range calls {
		if count > 0 {
			e.DelegatedCallsByName[arch.CallName(number)] = count
		}
	}
	return e
}
