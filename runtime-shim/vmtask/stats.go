package vmtask

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/containerd/cgroups/v3/cgroup2/stats"
	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/reflect/protoreflect"

	"skerry.io/skerry/rootfs/protocol"
)

// Stats gives a container's figures from its cgroup in the guest. A sandbox's are those of the VM's processes on the node.
func (s *Service) Stats(ctx context.Context, r *task.StatsRequest) (*task.StatsResponse, error) {
	c, err := s.container(r.ID)
	if err != nil {
		return nil, err
	}
	metrics, err := c.metrics(ctx)
	if err != nil {
		return nil, err
	}
	if c.toldOOM.Load() {
		// containerd looks here after an exit of 137, in case it has not yet handled the event.
		metrics.MemoryEvents = &stats.MemoryEvents{OomKill: 1}
	}
	encoded, err := typeurl.MarshalAnyToProto(metrics)
	return &task.StatsResponse{Stats: encoded}, err
}

func (c *container) metrics(ctx context.Context) (*stats.Metrics, error) {
	g := c.guest
	if !c.first.isRunning() {
		return convertStats(nil), nil
	}
	if c.isSandbox() {
		return g.machine.Metrics()
	}
	answer, err := g.measure(ctx, c.ID)
	return convertStats(answer.GetCgroupStats()), err
}

// measure has one call outstanding, and fails at once while that is overdue: containerd asks for the node's containers in turn.
func (g *guest) measure(ctx context.Context, id string) (*protocol.StatsContainerResponse, error) {
	g.measuring.Lock()
	defer g.measuring.Unlock()
	if g.owesStats.Swap(true) {
		return nil, errors.New("the guest has yet to answer an earlier StatsContainer")
	}
	// A caller that left early would make the call look overdue.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.patience.stats)
	defer cancel()
	return ask(ctx, g, "StatsContainer", func(ctx context.Context, r *protocol.StatsContainerRequest) (*protocol.StatsContainerResponse, error) {
		defer g.owesStats.Store(false)
		return g.agent.StatsContainer(ctx, r)
	}, &protocol.StatsContainerRequest{ContainerId: id})
}

func convertStats(guest *protocol.CgroupStats) *stats.Metrics {
	const nanosecondsPerMicrosecond = 1000
	cpu, used, pids := guest.GetCpuStats().GetCpuUsage(), guest.GetMemoryStats().GetUsage(), guest.GetPidsStats()

	// containerd names its fields after the lines of memory.stat.
	memory := &stats.MemoryStat{}
	message := memory.ProtoReflect()
	for name, value := range guest.GetMemoryStats().GetStats() {
		if field := message.Descriptor().Fields().ByName(protoreflect.Name(name)); field != nil && field.Kind() == protoreflect.Uint64Kind {
			message.Set(field, protoreflect.ValueOfUint64(value))
		}
	}
	memory.Usage, memory.MaxUsage, memory.UsageLimit = used.GetUsage(), used.GetMaxUsage(), cmp.Or(used.GetLimit(), math.MaxUint64)

	return &stats.Metrics{
		CPU: &stats.CPUStat{
			UsageUsec:  cpu.GetTotalUsage() / nanosecondsPerMicrosecond,
			UserUsec:   cpu.GetUsageInUsermode() / nanosecondsPerMicrosecond,
			SystemUsec: cpu.GetUsageInKernelmode() / nanosecondsPerMicrosecond,
		},
		Memory: memory,
		Pids:   &stats.PidsStat{Current: pids.GetCurrent(), Limit: cmp.Or(pids.GetLimit(), math.MaxUint64)},
		Io:     &stats.IOStat{},
	}
}
