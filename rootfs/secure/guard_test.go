package secure

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/report"
	"skerry.io/skerry/runtime-shim/abi"
)

// agent notes what gets past the guard. Any other call panics.
type agent struct {
	protocol.AgentServiceService
	created *specs.Spec
	process *protocol.Process
	unread  int
}

func (*agent) CreateSandbox(context.Context, *protocol.CreateSandboxRequest) (*emptypb.Empty, error) {
	return nil, nil
}

func (a *agent) CreateContainer(_ context.Context, r *protocol.CreateContainerRequest) (_ *emptypb.Empty, err error) {
	a.created, err = r.OCI.OCI()
	return nil, err
}

func (a *agent) ExecProcess(_ context.Context, r *protocol.ExecProcessRequest) (*emptypb.Empty, error) {
	a.process = r.Process
	return nil, nil
}

func (a *agent) ReadStdout(context.Context, *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error) {
	chunk := []byte("secret")[:min(a.unread, 6)]
	a.unread -= len(chunk)
	return &protocol.ReadStreamResponse{Data: chunk}, nil
}

type fixture struct {
	*testing.T
	*Guard
	agent *agent
	rules policy.Container
}

func newFixture(t *testing.T, restricted bool) fixture {
	stored, err := os.ReadFile("../policy/testdata/version-1.json")
	require.NoError(t, err)
	text := strings.Replace(string(stored), `"logs": true`, `"logs": false`, 1)
	parsed, _, err := policy.Parse([]byte(text))
	require.NoError(t, err)
	// The name of a test's own folder is too long for a socket.
	dir, err := os.MkdirTemp("", "guard")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })

	f := fixture{T: t, agent: &agent{}, rules: parsed.Containers[0]}
	f.Guard = &Guard{Agent: f.agent, StateDir: dir, Witness: &Witness{monitor: func(*abi.SecureCall) error { return nil }}}
	if restricted {
		_, err = f.SetPolicy(t.Context(), &protocol.SetPolicyRequest{Policy: text})
		require.NoError(t, err)
	}
	_, err = f.CreateSandbox(t.Context(), &protocol.CreateSandboxRequest{})
	require.NoError(t, err)
	return f
}

// create asks for the policy's container, with a change.
func (f fixture) create(change func(*specs.Spec)) error {
	spec := &specs.Spec{
		Root: &specs.Root{Path: "/anywhere", Readonly: true}, Linux: &specs.Linux{Resources: &specs.LinuxResources{}},
		Process: &specs.Process{
			Args: f.rules.Args, Cwd: "/work", Env: []string{"PATH=/bin", "HOSTNAME=pod"}, NoNewPrivileges: true,
			User: specs.User{UID: 1000, GID: 100}, Capabilities: &specs.LinuxCapabilities{Bounding: f.rules.Capabilities},
		},
		Mounts: []specs.Mount{{Destination: "/input", Type: "bind", Source: protocol.ShareDir + "/1"}},
	}
	change(spec)
	encoded, err := protocol.FromSpec(spec)
	require.NoError(f, err)
	root := protocol.VerifiedRoot("c", protocol.ShareDir+"/0", f.rules.Root)
	_, err = f.CreateContainer(f.Context(), &protocol.CreateContainerRequest{ContainerId: "c", OCI: encoded, Storages: []*protocol.Storage{root}})
	return err
}

func asIs(*specs.Spec) {}

func TestWhatThePolicyDoesNotNameIsRefused(t *testing.T) {
	for cause, change := range map[string]func(*specs.Spec){
		"the command":           func(s *specs.Spec) { s.Process.Args = []string{"sh"} },
		"the working directory": func(s *specs.Spec) { s.Process.Cwd = "/input" },
		"the user 0:100":        func(s *specs.Spec) { s.Process.User.UID = 0 },
		"the capabilities":      func(s *specs.Spec) { s.Process.Capabilities.Bounding = []string{"CAP_SYS_ADMIN"} },
		"a terminal":            func(s *specs.Spec) { s.Process.Terminal = true },
		`variable "PATH"`:       func(s *specs.Spec) { s.Process.Env = append(s.Process.Env, "PATH=/input") },
		`variable "LD_PRELOAD"`: func(s *specs.Spec) { s.Process.Env = append(s.Process.Env, "LD_PRELOAD=/input/x") },
		"readOnlyRoot":          func(s *specs.Spec) { s.Root.Readonly = false },
		`a mount at "/bin"`:     func(s *specs.Spec) { s.Mounts[0].Destination = "/bin" },
		"a volume of the node":  func(s *specs.Spec) { s.Mounts[0].Source = protocol.ShareDir + "/../../../.." },
		"the sysctl":            func(s *specs.Spec) { s.Linux.Sysctl = map[string]string{"kernel.core_pattern": "|/input/x"} },
		"devices":               func(s *specs.Spec) { s.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/mem", Type: "c"}} },
		`named "spy"`:           func(s *specs.Spec) { s.Annotations = map[string]string{protocol.NameAnnotation: "spy"} },
	} {
		f := newFixture(t, true)
		require.ErrorContains(t, f.create(change), cause)
		require.Nil(t, f.agent.created, cause)
	}
	f := newFixture(t, true)
	f.rules.Root.Blocks++
	require.ErrorContains(t, f.create(asIs), "the image with the root")
}

func TestTheAgentGetsThePolicysContainerAndNotTheNodes(t *testing.T) {
	f := newFixture(t, true)
	require.NoError(t, f.create(func(s *specs.Spec) {
		s.Process.Env = append(s.Process.Env, "DB_SERVICE_HOST=10.0.0.1")
		s.Process.User.AdditionalGids = []uint32{0}
		s.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActErrno}
		s.Mounts = append(s.Mounts, specs.Mount{Destination: "/scratch", Source: protocol.ShareDir + "/2"}, specs.Mount{Destination: "/var/cache"})
	}))
	got := f.agent.created
	require.Equal(t, []string{"PATH=/bin", "HOSTNAME=pod"}, got.Process.Env)
	require.Equal(t, []uint32{100, 200}, got.Process.User.AdditionalGids)
	require.Nil(t, got.Linux.Seccomp)
	require.Contains(t, got.Root.Path, "/roots/c/")
	mounts := map[string]specs.Mount{}
	for _, mount := range got.Mounts {
		mounts[mount.Destination] = mount
	}
	require.Contains(t, mounts["/input"].Options, "ro")
	require.Equal(t, protocol.EphemeralDir+"/scratch/main", mounts["/scratch"].Source)
	require.NotContains(t, mounts, "/var/cache")
}

func TestARunningContainerIsClosedToTheNode(t *testing.T) {
	f, ctx := newFixture(t, true), t.Context()
	require.NoError(t, f.create(asIs))
	exec := func(command string) error {
		_, err := f.ExecProcess(ctx, &protocol.ExecProcessRequest{ContainerId: "c", Process: &protocol.Process{Args: []string{command}, Env: []string{"A=b"}}})
		return err
	}
	require.ErrorContains(t, exec("sh"), "does not allow exec")
	require.NoError(t, exec("check"))
	require.Equal(t, f.agent.created.Process.Env, f.agent.process.Env)

	_, err := f.SignalProcess(ctx, &protocol.SignalProcessRequest{ContainerId: "c", Signal: 11})
	require.ErrorContains(t, err, "signal 11")
	_, err = f.WriteStdin(ctx, &protocol.WriteStreamRequest{ContainerId: "c", ExecId: "c"})
	require.ErrorContains(t, err, "--allow stdin")
	_, err = f.SetGuestDateTime(ctx, &protocol.SetGuestDateTimeRequest{})
	require.ErrorContains(t, err, "changing the clock")
	_, err = f.SetPolicy(ctx, &protocol.SetPolicyRequest{})
	require.ErrorContains(t, err, "cannot change")
	require.False(t, f.AllowsForward())

	f.agent.unread = 1000
	output, err := f.ReadStdout(ctx, &protocol.ReadStreamRequest{ContainerId: "c", ExecId: "c"})
	require.NoError(t, err)
	require.Empty(t, output.Data)
	require.Zero(t, f.agent.unread)
}

func TestAContainerOfAnUnrestrictedGuestLearnsSoFromItsReport(t *testing.T) {
	f := newFixture(t, false)
	require.NoError(t, f.create(func(s *specs.Spec) { s.Process.Args = []string{"sh"} }))
	_, err := f.SetPolicy(t.Context(), &protocol.SetPolicyRequest{})
	require.ErrorContains(t, err, "cannot change")

	desks, _ := filepath.Glob(f.StateDir + "/attest*")
	var printed strings.Builder
	require.NoError(t, Attest(desks[0], []string{"nonce", "key"}, &printed))
	var signed report.Report
	require.NoError(t, json.Unmarshal([]byte(printed.String()), &signed))
	require.Equal(t, report.Claim{Container: "main", Nonce: "nonce", Key: "key"}, signed.Claim)
	require.Equal(t, []report.Event{report.Unrestricted, report.ContainerEvent("main", f.rules.Root)}, signed.Events)
	require.ErrorContains(t, Attest(desks[0], []string{""}, &printed), "the nonce is empty")
}
