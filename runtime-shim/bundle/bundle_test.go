package bundle

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/cpuset"
)

func TestEnterEnclave(t *testing.T) {
	b := &Bundle{Dir: t.TempDir(), Spec: specs.Spec{
		Process: &specs.Process{Args: []string{"job", "-n"}},
		Mounts:  []specs.Mount{{Destination: "/sys", Type: "sysfs"}},
		Linux:   &specs.Linux{Seccomp: &specs.LinuxSeccomp{DefaultAction: specs.ActErrno}},
	}}
	require.ErrorContains(t, b.EnterEnclave(filepath.Join(b.Dir, "missing"), 2), "cannot find the proxy")
	require.NoError(t, b.EnterEnclave(os.DevNull, 2))
	require.NoError(t, b.Save())
	saved, err := Load(b.Dir)
	require.NoError(t, err)

	require.Equal(t, []string{"/dev/.skerry/proxy", "job", "-n"}, saved.Spec.Process.Args)
	require.Nil(t, saved.Spec.Linux.Seccomp)
	sources := map[string]string{}
	for _, mount := range saved.Spec.Mounts[1:] {
		require.Contains(t, mount.Options, "ro")
		sources[mount.Destination] = mount.Source
	}
	require.Equal(t, os.DevNull, sources["/dev/.skerry/proxy"])
	require.Equal(t, b.Socket(), sources["/dev/.skerry/socket"])
	for name, want := range map[string]string{"online": "0-1\n", "possible": "0-1\n", "cpu1/topology/core_cpus": "2\n", "cpu0/topology/package_cpus": "3\n"} {
		content, err := os.ReadFile(filepath.Join(sources["/sys/devices/system/cpu"], name))
		require.NoError(t, err)
		require.Equal(t, want, string(content), name)
	}
}

func TestCPUMask(t *testing.T) {
	require.Equal(t, "1", cpuMask(1, 0, 1))
	require.Equal(t, "ffffffff", cpuMask(32, 0, 32))
	require.Equal(t, "02,00000000", cpuMask(40, 33, 34))
	require.Equal(t, "1,ffffffff,ffffffff", cpuMask(65, 0, 65))
}

func TestKeepOnline(t *testing.T) {
	online := func() (cpuset.CPUSet, error) { return cpuset.New(0, 1), nil }
	for given, want := range map[string]string{"": "", "0-3": "0-1", "1,3": "1", "2-3": ""} {
		limits := &specs.LinuxResources{CPU: &specs.LinuxCPU{Cpus: given}}
		require.NoError(t, KeepOnline(limits, online))
		require.Equal(t, want, limits.CPU.Cpus)
	}
	require.ErrorContains(t, KeepOnline(&specs.LinuxResources{CPU: &specs.LinuxCPU{Cpus: "x"}}, online), "not a list of CPUs")
}

func TestUsesSystemd(t *testing.T) {
	for path, want := range map[string]bool{"": false, "/kubepods/a:b:c": false, "kubepods.slice:cri-containerd:id": true} {
		b := Bundle{Spec: specs.Spec{Linux: &specs.Linux{CgroupsPath: path}}}
		require.Equal(t, want, b.UsesSystemd(), path)
	}
}
