package sysview

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/utils/cpuset"
)

// newView is on a machine of two sockets, each with two cores of two threads. The second has the larger L3.
func newView(t *testing.T, controllers string) View {
	v := View{Machine{t.TempDir()}, t.TempDir()}
	sys := tree{}
	sys.add(cpuDirectory, map[string]string{"online": "0-7"})
	sys.add(nodeDirectory, map[string]string{"online": "0-1"})
	sys.add(CgroupRoot, map[string]string{"cgroup.controllers": controllers})
	for cpu := range 8 {
		dir := fmt.Sprintf("%s/cpu%d/cache/index", cpuDirectory, cpu)
		sys.add(dir+"0", map[string]string{"level": "1", "size": "32K", "shared_cpu_list": fmt.Sprintf("%d-%d", cpu&^1, cpu|1)})
		sys.add(dir+"1", map[string]string{"level": "3", "size": strconv.Itoa(8192<<(cpu/4)) + "K", "shared_cpu_list": fmt.Sprintf("%d-%d", cpu&^3, cpu|3)})
	}
	require.NoError(t, sys.write(v.Root))
	return v
}

func expectFiles(t *testing.T, dir string, lines map[string]string) {
	t.Helper()
	for name, want := range lines {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Equal(t, want+"\n", string(content), name)
	}
}

func TestViewRenumbersTheGrantedCores(t *testing.T) {
	v := newView(t, "")
	require.NoError(t, v.RecordCaches())
	// A second attempt to reserve finds the pool's CPUs offline.
	require.NoError(t, os.WriteFile(v.path(cpuDirectory, "online"), []byte("0-1\n"), 0o644))
	require.NoError(t, os.RemoveAll(v.path(cpuDirectory, "cpu4")))
	require.NoError(t, v.RecordCaches())

	require.NoError(t, v.Fill(Enclave{CPUs: []uint32{2, 4, 6}, MemoryBytes: 256 << 20, FreeBytes: 250 << 20}))
	expectFiles(t, v.Dir, map[string]string{
		"cpu/online": "0-2", "cpu/cpu1/topology/core_cpus": "2", "cpu/cpu0/topology/package_cpus_list": "0-2",
		"cpu/cpu1/cache/index0/size": "32K", "cpu/cpu1/cache/index0/shared_cpu_list": "1",
		"cpu/cpu0/cache/index1/size": "8192K", "cpu/cpu0/cache/index1/shared_cpu_list": "0",
		"cpu/cpu1/cache/index1/size": "16384K", "cpu/cpu2/cache/index1/shared_cpu_map": "6",
		"node/online": "0", "cpu/cpu2/node0/cpumap": "7", "node/node0/cpu2/topology/core_id": "2",
		"node/node0/meminfo": "Node 0 MemTotal:         262144 kB\nNode 0 MemFree:          256000 kB\nNode 0 MemUsed:            6144 kB",
	})
}

func TestViewInventsNoCaches(t *testing.T) {
	v := newView(t, "")
	require.NoError(t, v.Fill(Enclave{CPUs: []uint32{2}}))
	require.NoDirExists(t, filepath.Join(v.Dir, "cpu/cpu0/cache"))

	require.NoError(t, v.RecordCaches())
	require.NoError(t, os.WriteFile(v.recordPath(2), []byte("["), 0o644))
	require.ErrorContains(t, v.Fill(Enclave{CPUs: []uint32{2}}), "cpu2.json is damaged")
}

func TestViewCoversOnlyWhatTheContainerHas(t *testing.T) {
	v := newView(t, "cpu io memory")
	require.NoError(t, os.RemoveAll(v.path(nodeDirectory)))
	mounts, err := v.Prepare("/sys/fs/cgroup/job")
	require.NoError(t, err)
	require.Equal(t, []Mount{
		{v.Dir + "/cpu", "/sys/devices/system/cpu"},
		{v.Dir + "/cgroup/cpu.max", "/sys/fs/cgroup/job/cpu.max"},
		{v.Dir + "/cgroup/memory.max", "/sys/fs/cgroup/job/memory.max"},
	}, mounts)

	// A hard link, like a mount, follows the file and not its name.
	require.NoError(t, os.Link(mounts[1].Source, v.Dir+"/mounted"))
	require.NoError(t, v.Fill(Enclave{CPUs: []uint32{4, 6}, MemoryBytes: 1 << 30}))
	expectFiles(t, v.Dir, map[string]string{"mounted": "200000 100000", "cgroup/memory.max": "1073741824", "cgroup/cpuset.cpus.effective": "0-1"})
}

func TestCPUMask(t *testing.T) {
	first := func(count int) cpuset.CPUSet { return Enclave{CPUs: make([]uint32, count)}.cores() }
	require.Equal(t, "1", cpuMask(first(1), 1))
	require.Equal(t, "ffffffff", cpuMask(first(32), 32))
	require.Equal(t, "02,00000000", cpuMask(cpuset.New(33), 40))
	require.Equal(t, "1,ffffffff,ffffffff", cpuMask(first(65), 65))
}
