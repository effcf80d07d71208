//go:build e2e && full

package containers

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// The node's cores are alike, and Linux has two as well, so both runtimes must tell the same.
func TestSysDescribesTheGrant(t *testing.T) {
	const script = `cd /sys/devices/system
		cat cpu/online node/online node/node0/cpulist cpu/cpu1/node0/distance
		cd /sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
		cat cpuset.cpus.effective cpuset.mems.effective cpu.max memory.max`
	for name, flags := range map[string]string{"own cgroup namespace": "", "node's cgroup namespace": "--cgroupns host"} {
		t.Run(name, func(t *testing.T) {
			c := h.Program("sh", "-ec", script).With("--cpus 2 --memory 256m --user 65534 " + flags)
			node(t).SameAsRunc(t, c, prints("0-1\n0\n0-1\n10\n0-1\n0\n200000 100000\n268435456\n"))
		})
	}
}

// Linux goes on naming the pool's CPUs among those that share its last cache, so only the first's are compared.
func TestSysListsTheCaches(t *testing.T) {
	const script = `cd /sys/devices/system/cpu; grep . cpu[01]/cache/index*/level cpu[01]/cache/index*/type cpu[01]/cache/index0/shared_cpu_list
		grep -s . cpu[01]/cache/index*/size cpu[01]/cache/index*/coherency_line_size || true`
	node(t).SameAsRunc(t, h.Program("sh", "-ec", script).With("--cpus 2"), func(t *testing.T, r h.Result) {
		h.Contains(t, r.Stdout, "cpu1/cache/index0/level:1\n", "cpu1/cache/index0/shared_cpu_list:1\n")
	})
}

func TestSysHidesTheLimitsOfLinux(t *testing.T) {
	const script = `cd /sys/fs/cgroup; cat cpuset.cpus cpuset.cpus.effective cpu.max memory.max; head -n 1 /sys/devices/system/node/node0/meminfo`
	got := node(t).Output(h.Kitten, h.Program("sh", "-ec", script).With("--cpuset-cpus 1 --memory 130m"))
	h.Equal(t, "output", got, "0\n0\n100000 100000\n268435456\nNode 0 MemTotal:         262144 kB\n")
}
