package guestspec

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/grant/granttest"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/xemem"
)

func newBundle(t *testing.T) *bundle.Bundle {
	b := &bundle.Bundle{Dir: t.TempDir(), Spec: specs.Spec{
		Process: &specs.Process{Args: []string{"program"}, Cwd: "/"}, Root: &specs.Root{Path: "rootfs"},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: "network"}, {Type: "pid"}, {Type: "ipc"}, {Type: "uts"}}},
	}}
	require.NoError(t, os.Mkdir(filepath.Join(b.Dir, "rootfs"), 0o755))
	return b
}

// translate gives the container half of 1 GiB. A guest path starts with the access that the node allows.
func translate(b *bundle.Bundle) (*protocol.CreateContainerRequest, error) {
	if err := errors.Join(Check(b), CheckIsolation(&b.Spec)); err != nil {
		return nil, err
	}
	share := func(source string, readOnly bool) (string, error) {
		return map[bool]string{true: "ro:", false: "rw:"}[readOnly] + source, nil
	}
	return Guest{Sandbox: &b.Spec, Share: share, Blocks: 8, Granted: 4}.CreateContainer("id", b)
}

func bind(source, destination string, options ...string) specs.Mount {
	return specs.Mount{Source: source, Destination: destination, Options: append(options, "rbind")}
}

func TestWhatCannotCrossIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, unix.Mknod(dir+"/socket", unix.S_IFSOCK, 0))
	require.NoError(t, unix.Mkfifo(dir+"/fifo", 0))
	mounting := func(source string, options ...string) func(*specs.Spec) {
		return func(s *specs.Spec) { s.Mounts = []specs.Mount{bind(source, "/v", options...)} }
	}
	for want, edit := range map[string]func(*specs.Spec){
		"hostNetwork":                 func(s *specs.Spec) { s.Linux.Namespaces[0].Type = "mount" },
		"--network host":              func(s *specs.Spec) { s.Linux.Namespaces[0].Path = "/proc/self/ns/net" },
		"hostPID":                     func(s *specs.Spec) { s.Linux.Namespaces[1].Type = "mount" },
		"hostIPC":                     func(s *specs.Spec) { s.Linux.Namespaces[2].Type = "mount" },
		"another container's network": func(s *specs.Spec) { s.Linux.Namespaces[0].Path = "/proc/0/ns/net" },
		"user namespaces": func(s *specs.Spec) {
			s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: "user"})
		},
		"the node's device /dev/sda": func(s *specs.Spec) { s.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/sda", Type: "b", Major: 8}} },
		"which is a socket":          mounting(dir + "/socket"),
		"which is a FIFO":            mounting(dir + "/fifo"),
		"part of the node's /proc":   mounting("/proc"),
		"bidirectional":              mounting(dir, "rshared"),
		"create it on the node":      mounting(dir + "/missing"),
	} {
		b := newBundle(t)
		edit(&b.Spec)
		_, err := translate(b)
		require.ErrorContains(t, err, want)
	}
}

func TestXememsDeviceBecomesTheGuestsOnlyWithItsHook(t *testing.T) {
	b := newBundle(t)
	b.Spec.Linux.Devices = []specs.LinuxDevice{{Path: xemem.DevicePath, Type: "c", Major: 10, Minor: 258}}
	_, err := translate(b)
	require.ErrorContains(t, err, "the node's device /dev/xpmem")

	b.Spec.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{{Path: pool.CommandPath, Args: []string{"skerry", "xemem", "admit"}}}}
	request, err := translate(b)
	require.NoError(t, err)
	spec, err := request.OCI.OCI()
	require.NoError(t, err)
	require.EqualValues(t, protocol.XememMinor, spec.Linux.Devices[0].Minor)
	require.EqualValues(t, protocol.XememMinor, *spec.Linux.Resources.Devices[0].Minor)
	require.EqualValues(t, 258, b.Spec.Linux.Devices[0].Minor)
}

func TestTheNodesLimitsAndDevicesStayOutside(t *testing.T) {
	b := newBundle(t)
	b.Spec.Linux.Devices = []specs.LinuxDevice{
		{Path: "/dev/sda", Type: "b", Major: 8}, {Path: "/dev/kmsg", Type: "c", Major: 1, Minor: 11}, {Path: xemem.DevicePath, Type: "c", Major: 10, Minor: 258},
	}
	b.Spec.Linux.Resources = &specs.LinuxResources{
		Devices: []specs.LinuxDeviceCgroup{{Allow: true}},
		CPU:     &specs.LinuxCPU{Quota: new(int64(5000)), Cpus: "0"},
		Memory:  &specs.LinuxMemory{Limit: new(int64(1))},
		Pids:    &specs.LinuxPids{Limit: new(int64(50))},
		Unified: map[string]string{"memory.oom.group": "1", "memory.high": "1"},
	}
	request, err := translate(b)
	require.NoError(t, err)
	spec, err := request.OCI.OCI()
	require.NoError(t, err)
	var paths []string
	for _, device := range spec.Linux.Devices {
		paths = append(paths, device.Path)
	}
	require.Len(t, paths, len(guestDevices()))
	require.Subset(t, paths, []string{"/dev/kmsg", "/dev/fuse", "/dev/net/tun", "/dev/loop-control", "/dev/loop0"})
	require.NotContains(t, paths, "/dev/sda")
	limits := spec.Linux.Resources
	require.Nil(t, limits.CPU)
	require.EqualValues(t, 456<<20, *limits.Memory.Limit)
	require.EqualValues(t, 50, *limits.Pids.Limit)
	require.Equal(t, map[string]string{"memory.oom.group": "1"}, limits.Unified)
}

func TestTheNodeEnforcesReadOnlyAndMakesTheMountPoints(t *testing.T) {
	b, outside := newBundle(t), t.TempDir()
	root := filepath.Join(b.Dir, "rootfs")
	require.NoError(t, os.Symlink(outside, root+"/etc"))
	require.NoError(t, os.WriteFile(b.Dir+"/hosts", nil, 0o644))
	b.Spec.Root.Readonly, b.Spec.Process.Cwd = true, "/work"
	b.Spec.Mounts = []specs.Mount{bind("hosts", "/etc/hosts", "ro"), bind(b.Dir, "/data", "rslave"), bind("/dev/null", "/data/hidden")}
	request, err := translate(b)
	require.NoError(t, err)
	require.Equal(t, "ro:"+root, request.OCI.Root.Path)
	mounts := request.OCI.Mounts
	require.Equal(t, []string{"ro:" + b.Dir + "/hosts", "rw:" + b.Dir, "/dev/null"}, []string{mounts[0].Source, mounts[1].Source, mounts[2].Source})
	require.FileExists(t, root+outside+"/hosts")
	require.NoFileExists(t, outside+"/hosts")
	require.NoFileExists(t, root+"/data/hidden")
	require.DirExists(t, root+"/work")
}

// inOwnNamespaces runs the test again where it may mount. It returns true in that second run.
func inOwnNamespaces(t *testing.T) bool {
	const marker = "SKERRY_TEST_MAY_MOUNT"
	if os.Getenv(marker) != "" {
		return true
	}
	again := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), marker+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := again.CombinedOutput()
	require.NoError(t, err, string(output))
	return false
}

func TestAVolumeWithTheKernelsFilesBelowItIsRefused(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	b, dir := newBundle(t), t.TempDir()
	terminals := dir + "/system/dev/pts"
	require.NoError(t, errors.Join(os.MkdirAll(terminals, 0o755), os.Mkdir(dir+"/sys", 0o755), os.Symlink("system", dir+"/link")))
	require.NoError(t, unix.Mount("devpts", terminals, "devpts", 0, ""))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(terminals, 0)) })

	b.Spec.Mounts = []specs.Mount{bind(dir+"/link", "/v")}
	_, err := translate(b)
	require.ErrorContains(t, err, "/system/dev/pts: mount only")
	b.Spec.Mounts = []specs.Mount{bind(dir+"/sys", "/v")}
	_, err = translate(b)
	require.NoError(t, err)
}

func TestVolumesInMemoryAreTheGuestsOwn(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	pod := filepath.Join(t.TempDir(), "pods/uid")
	mount := func(source, target, kind string, flags uintptr, options string) string {
		require.NoError(t, os.MkdirAll(target, 0o755))
		require.NoError(t, unix.Mount(source, target, kind, flags, options))
		t.Cleanup(func() { require.NoError(t, unix.Unmount(target, 0)) })
		return target
	}
	mount("tmpfs", pod, "tmpfs", 0, "")
	shm := mount("tmpfs", pod+"/shm", "tmpfs", 0, "size=64m")
	memory, disk := mount("tmpfs", pod+"/"+emptyDirs+"/fast", "tmpfs", 0, "size=1m,mode=2777"), pod+"/"+emptyDirs+"/slow"
	require.NoError(t, errors.Join(os.Mkdir(disk, 0o777), os.MkdirAll(memory+"/a/b", 0o777)))
	part := mount(memory+"/a/b", pod+"/volume-subpaths/fast/main/0", "", unix.MS_BIND, "")

	b := newBundle(t)
	b.Spec.Annotations = granttest.Annotations("")
	b.Spec.Mounts = []specs.Mount{bind(shm, "/dev/shm"), bind(memory, "/fast"), bind(part, "/part"), bind(disk, "/slow")}
	request, err := translate(b)
	require.NoError(t, err)
	for i, want := range []string{protocol.ShmDir, protocol.EphemeralDir + "/fast", protocol.EphemeralDir + "/fast/a/b", "rw:" + disk} {
		require.Equal(t, want, request.OCI.Mounts[i].Source)
	}
	require.Equal(t, []string{"size=1048576", "mode=2777", "uid=0", "gid=0"}, request.Storages[0].Options)
	require.Equal(t, protocol.DriverLocal, request.Storages[2].Driver)
	require.Equal(t, []string{"mode=2777"}, request.Storages[2].Options)
	sandbox, err := CreateSandbox("id", &b.Spec)
	require.NoError(t, err)
	require.Contains(t, sandbox.Storages[1].Options, "size=67108864")
}
