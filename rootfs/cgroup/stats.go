package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"skerry.io/skerry/rootfs/protocol"
)

// Stats reports zeros for a controller that the group lacks.
func (g Group) Stats() (*protocol.CgroupStats, error) {
	const microsecond = 1000
	var r reader
	dir := string(g)
	cpu, memory := r.table(dir, "cpu.stat"), r.table(dir, "memory.stat")
	stats := &protocol.CgroupStats{
		CpuStats: &protocol.CpuStats{
			CpuUsage: &protocol.CpuUsage{
				TotalUsage:        cpu["usage_usec"] * microsecond,
				UsageInKernelmode: cpu["system_usec"] * microsecond,
				UsageInUsermode:   cpu["user_usec"] * microsecond,
			},
			ThrottlingData: &protocol.ThrottlingData{
				Periods:          cpu["nr_periods"],
				ThrottledPeriods: cpu["nr_throttled"],
				ThrottledTime:    cpu["throttled_usec"] * microsecond,
			},
		},
		MemoryStats: &protocol.MemoryStats{
			Cache: memory["file"],
			Usage: &protocol.MemoryData{
				Usage:    r.number(dir, "memory.current"),
				MaxUsage: r.number(dir, "memory.peak"),
				Failcnt:  r.table(dir, "memory.events")["max"],
				Limit:    r.number(dir, "memory.max"),
			},
			Stats: memory,
		},
		PidsStats: &protocol.PidsStats{Current: r.number(dir, "pids.current"), Limit: r.number(dir, "pids.max")},
	}
	return stats, r.err
}

// A reader takes a missing file for an empty one, and gathers other errors.
type reader struct {
	err error
}

func (r *reader) text(dir, name string) string {
	content, err := os.ReadFile(filepath.Join(dir, name))
	if !errors.Is(err, fs.ErrNotExist) {
		r.err = errors.Join(r.err, err)
	}
	return string(content)
}

// number reads "max" as zero.
func (r *reader) number(dir, name string) uint64 {
	value, _ := strconv.ParseUint(strings.TrimSpace(r.text(dir, name)), 10, 64)
	return value
}

// table reads lines that start with a key and a number.
func (r *reader) table(dir, name string) map[string]uint64 {
	values := map[string]uint64{}
	for line := range strings.Lines(r.text(dir, name)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			values[fields[0]], _ = strconv.ParseUint(fields[1], 10, 64)
		}
	}
	return values
}
