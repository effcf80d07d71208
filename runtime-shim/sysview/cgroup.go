package sysview

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

// CgroupRoot is where both the node and a container mount the cgroup hierarchy.
const CgroupRoot = "/sys/fs/cgroup"

// cgroupLimits replaces the files that would give the limits of the container's share of Linux.
// hwloc drops the cores that the cpuset lacks, and a JVM sizes its threads and heap by the others.
func cgroupLimits(e Enclave) map[string]string {
	const period = 100_000
	cores := e.cores().String()
	return map[string]string{
		"cpuset.cpus": cores, "cpuset.cpus.effective": cores,
		"cpuset.mems": "0", "cpuset.mems.effective": "0",
		"cpu.max":    fmt.Sprintf("%d %d", len(e.CPUs)*period, period),
		"memory.max": strconv.FormatUint(e.MemoryBytes, 10),
	}
}

// cgroupFiles names the limits that a container's cgroup has, since only those can be covered.
// runc enables every controller of the node for it. Version 1 of cgroups has none of the files.
func (m Machine) cgroupFiles() []string {
	list, _ := os.ReadFile(m.path(CgroupRoot, "cgroup.controllers"))
	controllers := strings.Fields(string(list))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(cgroupLimits(Enclave{}))), func(name string) bool {
		controller, _, _ := strings.Cut(name, ".")
		return !slices.Contains(controllers, controller)
	})
}
