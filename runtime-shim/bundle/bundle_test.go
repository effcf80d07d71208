package bundle

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/cpuset"

	"skerry.io/skerry/runtime-shim/sysview"
)

func TestEnterEnclave(t *testing.T) {
	b := &Bundle{Dir: t.TempDir(), Spec: specs.Spec{
		Process: &specs.Process{Args: []string{"job", "-n"}},
		Mounts:  []specs.Mount{{Destination: "/sys", Type: "sysfs"}},
		Linux:   &specs.Linux{Seccomp: &specs.LinuxSeccomp{DefaultAction: specs.ActErrno}},
	}}
	require.ErrorContains(t, b.EnterEnclave(filepath.Join(b.Dir, "missing"), sysview.Machine{}), "cannot find the proxy")
	require.NoError(t, b.EnterEnclave(os.DevNull, sysview.Machine{}))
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
	require.DirExists(t, sources["/sys/devices/system/cpu"])
}

func TestOwnCgroup(t *testing.T) {
	hierarchy := specs.Mount{Destination: "/sys/fs/cgroup", Type: "cgroup"}
	find := func(linux specs.Linux, mounts ...specs.Mount) string {
		return (&Bundle{Spec: specs.Spec{Linux: &linux, Mounts: mounts}}).ownCgroup()
	}
	private := specs.Linux{CgroupsPath: "/a/b", Namespaces: []specs.LinuxNamespace{{Type: specs.CgroupNamespace}}}
	require.Equal(t, "/sys/fs/cgroup", find(private, specs.Mount{Destination: "/sys"}, hierarchy))
	require.Empty(t, find(private))
	require.Empty(t, find(private, hierarchy, specs.Mount{Destination: "/sys/", Type: "bind"}))
	require.Empty(t, find(private, hierarchy, specs.Mount{Destination: "/sys/fs/cgroup", Type: "bind"}))
	private.Namespaces[0].Path = "/proc/7/ns/cgroup"
	require.Empty(t, find(private, hierarchy))

	for path, want := range map[string]string{
		"/a/b":                "/sys/fs/cgroup/a/b",
		"a/b":                 "",
		"pods-x.slice:cri:id": "/sys/fs/cgroup/pods.slice/pods-x.slice/cri-id.scope",
		":docker:id":          "/sys/fs/cgroup/system.slice/docker-id.scope",
		"-.slice:docker:id":   "/sys/fs/cgroup/docker-id.scope",
	} {
		require.Equal(t, want, find(specs.Linux{CgroupsPath: path}, hierarchy), path)
	}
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
