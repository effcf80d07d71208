//go:build e2e

package service

import (
	"context"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"

	"skerry.io/skerry/rootfs/protocol"
)

func script(text string) *specs.Process {
	return &specs.Process{Args: []string{"sh", "-c", text}, Env: []string{"PATH=/bin"}, Cwd: "/"}
}

func (g *guest) spec(process *specs.Process) *specs.Spec {
	return &specs.Spec{
		Version: specs.Version, Process: process, Root: &specs.Root{Path: g.root},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"newinstance", "ptmxmode=0666"}},
			{Destination: "/dev/mqueue", Type: "mqueue", Source: "mqueue"},
			{Destination: "/dev/shm", Type: "bind", Source: protocol.ShmDir, Options: []string{"rbind"}},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.NetworkNamespace}, {Type: specs.CgroupNamespace}}},
	}
}

func (g *guest) create(id string, spec *specs.Spec, sharePids bool) error {
	converted, err := protocol.FromSpec(spec)
	require.NoError(g.t, err)
	_, err = g.CreateContainer(g.t.Context(), &protocol.CreateContainerRequest{
		ContainerId: id, ExecId: id, OCI: converted, Storages: shm(), SandboxPidns: sharePids,
	})
	return err
}

// A handle names a process in the guest.
type handle struct {
	*guest
	container, id string
}

func (g *guest) start(id string, spec *specs.Spec, sharePids bool) handle {
	require.NoError(g.t, g.create(id, spec, sharePids))
	g.ok(g.StartContainer(g.t.Context(), &protocol.StartContainerRequest{ContainerId: id}))
	return handle{g, id, id}
}

func (g *guest) run(id, text string) handle {
	return g.start(id, g.spec(script(text)), false)
}

func (h handle) tryExec(id string, process *specs.Process) (any, error) {
	return h.ExecProcess(h.t.Context(), &protocol.ExecProcessRequest{ContainerId: h.container, ExecId: id, Process: protocol.FromProcess(process)})
}

func (h handle) exec(id string, process *specs.Process) handle {
	h.ok(h.tryExec(id, process))
	return handle{h.guest, h.container, id}
}

// readUntil reads to the end if suffix is empty.
func (h handle) readUntil(read func(context.Context, *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error), suffix string) (all string) {
	for suffix == "" || !strings.HasSuffix(all, suffix) {
		response, err := read(h.t.Context(), &protocol.ReadStreamRequest{ContainerId: h.container, ExecId: h.id, Len: protocol.MaxRead})
		require.NoError(h.t, err)
		if len(response.Data) == 0 {
			require.Empty(h.t, suffix, "the stream ended after %q", all)
			break
		}
		all += string(response.Data)
	}
	return all
}

func (h handle) await(suffix string) { h.readUntil(h.ReadStdout, suffix) }

func (h handle) write(data string) {
	h.ok(h.WriteStdin(h.t.Context(), &protocol.WriteStreamRequest{ContainerId: h.container, ExecId: h.id, Data: []byte(data)}))
}

func (h handle) closeStdin() {
	h.ok(h.CloseStdin(h.t.Context(), &protocol.CloseStdinRequest{ContainerId: h.container, ExecId: h.id}))
}

func (h handle) signal(number uint32) (any, error) {
	return h.SignalProcess(h.t.Context(), &protocol.SignalProcessRequest{ContainerId: h.container, ExecId: h.id, Signal: number})
}

type result struct {
	status         int32
	stdout, stderr string
}

// finish waits before it reads, as the slowest of readers would.
func (h handle) finish() result {
	response, err := h.WaitProcess(h.t.Context(), &protocol.WaitProcessRequest{ContainerId: h.container, ExecId: h.id})
	require.NoError(h.t, err)
	stderr := h.readUntil(h.ReadStderr, "")
	return result{response.Status, h.readUntil(h.ReadStdout, ""), stderr}
}
