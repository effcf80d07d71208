package shim

import (
	"context"
	"fmt"
	"math"

	cgroup1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	cgroup2 "github.com/containerd/cgroups/v3/cgroup2/stats"
	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/typeurl/v2"

	"skerry.io/skerry/runtime-shim/abi"
)

// Stats adds the enclave to the figures of the container's cgroup, which counts only the proxy.
func (s *service) Stats(ctx context.Context, r *task.StatsRequest) (*task.StatsResponse, error) {
	response, err := s.runcService.Stats(ctx, r)
	c := s.container(r.ID)
	if err != nil || c == nil {
		return response, err
	}
	info, err := c.info()
	if err != nil {
		return nil, fmt.Errorf("cannot read the enclave's counters: %w", err)
	}
	metrics, err := typeurl.UnmarshalAny(response.Stats)
	if err != nil {
		return nil, err
	}
	addEnclave(metrics, &info)
	response.Stats, err = typeurl.MarshalAnyToProto(metrics)
	return response, err
}

// addEnclave counts the enclave's time as user time, and its memory as anonymous.
// A cgroup reports nothing for a controller that it lacks.
func addEnclave(metrics any, info *abi.EnclaveInfo) {
	granted := uint64(info.BlockCount) * abi.BlockSize
	used := granted - min(info.FreeBytes, granted)
	raised := func(limit uint64) uint64 { return limit + min(granted, math.MaxUint64-limit) }

	switch m := metrics.(type) {
	case *cgroup2.Metrics:
		if cpu := m.CPU; cpu != nil {
			cpu.UsageUsec += info.BusyNanoseconds / 1000
			cpu.UserUsec += info.BusyNanoseconds / 1000
		}
		if memory := m.Memory; memory != nil {
			memory.Usage += used
			memory.Anon += used
			memory.UsageLimit = raised(memory.UsageLimit)
		}
	case *cgroup1.Metrics:
		if cpu := m.GetCPU().GetUsage(); cpu != nil {
			cpu.Total += info.BusyNanoseconds
			cpu.User += info.BusyNanoseconds
		}
		if memory := m.Memory; memory.GetUsage() != nil {
			memory.Usage.Usage += used
			memory.RSS += used
			memory.TotalRSS += used
			memory.Usage.Limit = raised(memory.Usage.Limit)
		}
	}
}
