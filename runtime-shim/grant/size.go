package grant

import (
	"cmp"
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/runtime-shim/pool"
)

// Size is what a docker-style run asks for.
type Size struct{ Cores, Blocks int }

// DefaultSize is that of a run without --cpus and --memory.
var DefaultSize = Size{Cores: 1, Blocks: 4}

const defaultCPUPeriod = 100_000

// With returns the size after the limits that --cpus and --memory set.
func (s Size) With(limits *specs.LinuxResources) (Size, error) {
	if limits == nil {
		return s, nil
	}
	if cpu := limits.CPU; cpu != nil && cpu.Quota != nil && *cpu.Quota > 0 {
		quota, period := uint64(*cpu.Quota), uint64(defaultCPUPeriod)
		if cpu.Period != nil {
			period = cmp.Or(*cpu.Period, period)
		}
		if quota%period != 0 {
			return s, fmt.Errorf("--cpus %g asks for a fraction of a core, but an enclave takes whole cores: use --cpus %d",
				float64(quota)/float64(period), quota/period+1)
		}
		s.Cores = int(quota / period)
	}
	if memory := limits.Memory; memory != nil && memory.Limit != nil && *memory.Limit > 0 {
		s.Blocks = int(pool.BlocksFor(*memory.Limit))
	}
	return s, nil
}

// Resizes tells whether new limits would change a docker-style run's size. A pod's limits never do.
func Resizes(claim Claim, limits *specs.LinuxResources) bool {
	size, err := claim.Size().With(limits)
	return !claim.FromKubelet() && (err != nil || size != claim.Size())
}

func (s Size) String() string {
	if s.Cores == 1 {
		return "1 core and " + pool.FormatBlocks(s.Blocks)
	}
	return fmt.Sprintf("%d cores and %s", s.Cores, pool.FormatBlocks(s.Blocks))
}
