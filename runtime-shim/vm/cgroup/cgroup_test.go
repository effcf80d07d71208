package cgroup

import (
	"testing"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
)

func TestLimitsLeaveRoomForTheBackEnds(t *testing.T) {
	got := limits(&specs.LinuxResources{
		Memory: &specs.LinuxMemory{Limit: new(int64(6 << 20)), Swap: new(int64(-1))},
		CPU:    &specs.LinuxCPU{Quota: new(int64(200000)), Period: new(uint64(100000)), Cpus: "0-1"},
		Pids:   &specs.LinuxPids{Limit: new(int64(1))},
	})
	require.Equal(t, &cgroup2.Resources{
		Memory: &cgroup2.Memory{Max: new(int64(70 << 20))},
		CPU:    &cgroup2.CPU{Max: "200000 100000", Cpus: "0-1"},
	}, got)
}

func TestEverySpellingOfNoLimit(t *testing.T) {
	require.Empty(t, limits(nil).Values())
	for _, none := range []int64{0, -1} {
		require.Empty(t, limits(&specs.LinuxResources{
			Memory:  &specs.LinuxMemory{Limit: &none},
			CPU:     &specs.LinuxCPU{Quota: &none, Period: new(uint64(100000)), Shares: new(uint64)},
			BlockIO: &specs.LinuxBlockIO{Weight: new(uint16)},
		}).Values())
	}
}

func TestSystemdsNames(t *testing.T) {
	for slice, want := range map[string]string{
		"":                               "/system.slice/cri-id.scope/vm",
		"-.slice":                        "/cri-id.scope/vm",
		"kubepods-besteffort-pod1.slice": "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod1.slice/cri-id.scope/vm",
	} {
		s, err := newScope(slice, "cri", "id")
		require.NoError(t, err)
		require.Equal(t, want, s.leaf())
	}
	for _, slice := range []string{"system", "../a.slice"} {
		_, err := newScope(slice, "cri", "id")
		require.ErrorContains(t, err, "names no cgroup")
	}
}

func TestOnlyVersion2(t *testing.T) {
	_, err := Parse(t.TempDir(), "/pod")
	require.ErrorContains(t, err, "version 2 of cgroups")
}
