package cgroup

import (
	"math"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// headroom is the memory that the back ends get beyond a limit, as the chart's overhead gives them in a pod.
const headroom = 64 << 20

// limits picks what bounds a container's share of Linux. Limits on processes, devices and huge pages
// are meant for its programs, which run in the guest. Clients write "no limit" as nil, 0 or -1.
func limits(resources *specs.LinuxResources) *cgroup2.Resources {
	var kept specs.LinuxResources
	if resources == nil {
		resources = &kept
	}
	if cpu := resources.CPU; cpu != nil {
		kept.CPU = &specs.LinuxCPU{Cpus: cpu.Cpus, Mems: cpu.Mems}
		if isSet(cpu.Shares) {
			kept.CPU.Shares = cpu.Shares
		}
		if isSet(cpu.Quota) && isSet(cpu.Period) {
			kept.CPU.Quota, kept.CPU.Period = cpu.Quota, cpu.Period
		}
	}
	if memory := resources.Memory; memory != nil && isSet(memory.Limit) {
		kept.Memory = &specs.LinuxMemory{Limit: new(min(*memory.Limit, math.MaxInt64-headroom) + headroom)}
	}
	if resources.BlockIO != nil {
		disks := *resources.BlockIO
		if !isSet(disks.Weight) {
			disks.Weight = nil
		}
		kept.BlockIO = &disks
	}
	return cgroup2.ToResources(&kept)
}

func isSet[T int64 | uint64 | uint16](value *T) bool { return value != nil && *value > 0 }
