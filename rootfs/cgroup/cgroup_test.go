package cgroup

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

func TestPodLeavesRoomForTheAgent(t *testing.T) {
	mount := t.TempDir()
	require.NoError(t, MakePod(mount, folder(t, map[string]string{
		"meminfo":                "MemTotal:  500000 kB\nMemAvailable:  409600 kB\n",
		"sys/kernel/threads-max": "3000\n",
		"sys/kernel/pid_max":     "32768\n",
	})))
	var r reader
	require.EqualValues(t, 400<<20-reservedMemory, r.number(mount+Pod, "memory.max"))
	require.EqualValues(t, 3000-reservedPids, r.number(mount+Pod, "pids.max"))
	require.Contains(t, r.text(mount+Pod, "cgroup.subtree_control"), "+memory")

	require.ErrorContains(t, MakePod(t.TempDir(), t.TempDir()), "does not say how much memory")
}

func TestStats(t *testing.T) {
	stats, err := Group(folder(t, map[string]string{
		"cpu.stat":       "usage_usec 30\nuser_usec 20\nsystem_usec 10\n",
		"memory.current": "8192\n",
		"memory.max":     "max\n",
		"memory.stat":    "file 4096\ninactive_file 1024\n",
		"pids.max":       "9\n",
	})).Stats()
	require.NoError(t, err)
	require.EqualValues(t, 30_000, stats.CpuStats.CpuUsage.TotalUsage)
	require.EqualValues(t, 10_000, stats.CpuStats.CpuUsage.UsageInKernelmode)
	require.EqualValues(t, 8192, stats.MemoryStats.Usage.Usage)
	require.Zero(t, stats.MemoryStats.Usage.Limit)
	require.EqualValues(t, 4096, stats.MemoryStats.Cache)
	require.EqualValues(t, 1024, stats.MemoryStats.Stats["inactive_file"])
	require.EqualValues(t, 9, stats.PidsStats.Limit)
}

func TestWatchMemory(t *testing.T) {
	group := Group(folder(t, map[string]string{memoryEvents: "oom 1\noom_kill 0\n"}))
	counts := make(chan uint64, 8)
	watch, err := group.WatchMemory(func() { counts <- group.OOMKills() })
	require.NoError(t, err)
	defer watch.Close()
	require.Zero(t, <-counts)

	require.NoError(t, group.write(memoryEvents, "oom 1\noom_kill 2\n"))
	require.Eventually(t, func() bool { return <-counts == 2 }, time.Minute, time.Millisecond)
}
