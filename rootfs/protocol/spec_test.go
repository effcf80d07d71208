package protocol

import (
	"os"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
)

func fullSpec() *specs.Spec {
	return &specs.Spec{
		Version: "1.3.0", Hostname: "pod", Domainname: "example",
		Root:        &specs.Root{Path: "/root", Readonly: true},
		Mounts:      []specs.Mount{{Destination: "/a", Source: "/b", Type: "bind", Options: []string{"ro"}}},
		Annotations: map[string]string{"key": "value"},
		Hooks:       &specs.Hooks{StartContainer: []specs.Hook{{Path: "/hook", Args: []string{"hook"}, Env: []string{"C=d"}, Timeout: new(16)}}},
		Process: &specs.Process{
			Terminal: true, ConsoleSize: &specs.Box{Height: 1, Width: 2}, NoNewPrivileges: true,
			User: specs.User{UID: 3, GID: 4, AdditionalGids: []uint32{5}, Umask: new(uint32(0))},
			Args: []string{"sh"}, Env: []string{"A=b"}, Cwd: "/",
			Rlimits: []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Hard: 7, Soft: 6}},
			Capabilities: &specs.LinuxCapabilities{
				Bounding: []string{"B"}, Effective: []string{"E"}, Inheritable: []string{"I"}, Permitted: []string{"P"}, Ambient: []string{"A"},
			},
		},
		Linux: &specs.Linux{
			Sysctl: map[string]string{"kernel.shmmax": "8"}, CgroupsPath: "/c", RootfsPropagation: "rslave",
			MaskedPaths: []string{"/m"}, ReadonlyPaths: []string{"/r"},
			Namespaces: []specs.LinuxNamespace{{Type: specs.IPCNamespace}},
			Devices: []specs.LinuxDevice{
				{Path: "/dev/fuse", Type: "c", Major: 10, Minor: 229, FileMode: new(os.FileMode(0o660)), UID: new(uint32(9)), GID: new(uint32(10))},
			},
			Resources: &specs.LinuxResources{
				Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}, {Allow: true, Type: "c", Major: new(int64(5)), Minor: new(int64(0)), Access: "r"}},
				Memory:  &specs.LinuxMemory{Limit: new(int64(11)), Reservation: new(int64(12))},
				CPU:     &specs.LinuxCPU{Shares: new(uint64(13)), Quota: new(int64(-1)), Period: new(uint64(14)), Cpus: "0-1", Mems: "0"},
				Pids:    &specs.LinuxPids{Limit: new(int64(15))},
				Unified: map[string]string{"memory.oom.group": "1"},
			},
			Seccomp: &specs.LinuxSeccomp{
				DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(38)),
				Architectures: []specs.Arch{specs.ArchAARCH64}, Flags: []specs.LinuxSeccompFlag{specs.LinuxSeccompFlagLog},
				Syscalls: []specs.LinuxSyscall{
					{Names: []string{"sync"}, Action: specs.ActErrno, ErrnoRet: new(uint(0))},
					{Names: []string{"clone"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{{Index: 1, Value: 2, ValueTwo: 3, Op: specs.OpMaskedEqual}}},
				},
			},
		},
	}
}

func overTheWire(t *testing.T, spec *specs.Spec) *specs.Spec {
	sent, err := FromSpec(spec)
	require.NoError(t, err)
	wire, err := proto.Marshal(sent)
	require.NoError(t, err)
	var received Spec
	require.NoError(t, proto.Unmarshal(wire, &received))
	spec, err = received.OCI()
	require.NoError(t, err)
	return spec
}

func TestSpecSurvivesTheWire(t *testing.T) {
	spec := fullSpec()
	require.Equal(t, fullSpec(), overTheWire(t, spec))
	require.Equal(t, fullSpec(), spec)
}

func TestWhatIsTheNodesStaysThere(t *testing.T) {
	spec := fullSpec()
	spec.Hooks.Poststop = []specs.Hook{{Path: "/bin/true"}}
	spec.Process.ApparmorProfile = "default"
	spec.Linux.Namespaces[0].Path = "/proc/9/ns/ipc"
	spec.Annotations[extrasAnnotation] = `{"domainname": "the pod's own words"}`
	require.Equal(t, fullSpec(), overTheWire(t, spec))
}

func TestIncompleteSpec(t *testing.T) {
	_, err := FromSpec(&specs.Spec{})
	require.ErrorIs(t, err, errIncomplete)
	_, err = (*Spec)(nil).OCI()
	require.ErrorIs(t, err, errIncomplete)
}
