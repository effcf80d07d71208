package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/vm"
	"skerry.io/skerry/runtime-shim/xemem"
)

// id names the sandbox, its container and that one's process.
const id = "run-guest"

func newSpec(guestRoot string, command []string) *specs.Spec {
	capabilities := []string{"CAP_IPC_LOCK", "CAP_SYS_MODULE", "CAP_SYSLOG"}
	spec := &specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: guestRoot},
		Process: &specs.Process{
			Args: command, Env: []string{"PATH=/bin:/usr/bin", "HOME=/"}, Cwd: "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs"},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm"},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"newinstance", "ptmxmode=0666"}},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.MountNamespace}}},
	}
	if *device {
		node := specs.LinuxDevice{Path: xemem.DevicePath, Type: "c", Major: protocol.XememMajor, Minor: protocol.XememMinor}
		spec.Linux.Devices = []specs.LinuxDevice{node}
		spec.Linux.Resources = &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}}
	}
	return spec
}

func create(ctx context.Context, agent *vm.Agent, spec *specs.Spec) error {
	share := &protocol.Storage{Driver: protocol.DriverVirtioFS, Source: protocol.ShareTag, Fstype: "virtiofs", MountPoint: protocol.ShareDir}
	if _, err := agent.CreateSandbox(ctx, &protocol.CreateSandboxRequest{Hostname: id, SandboxId: id, Storages: []*protocol.Storage{share}}); err != nil {
		return fmt.Errorf("cannot create the sandbox: %w", err)
	}
	converted, err := protocol.FromSpec(spec)
	if err != nil {
		return err
	}
	if _, err := agent.CreateContainer(ctx, &protocol.CreateContainerRequest{ContainerId: id, ExecId: id, OCI: converted}); err != nil {
		return fmt.Errorf("cannot create the container: %w", err)
	}
	return nil
}

// feed ignores failures, which mean that the command has ended.
func feed(ctx context.Context, agent *vm.Agent) {
	for buffer := make([]byte, 4096); *stdin; {
		length, err := os.Stdin.Read(buffer)
		if err != nil {
			break
		}
		_, _ = agent.WriteStdin(ctx, &protocol.WriteStreamRequest{ContainerId: id, ExecId: id, Data: buffer[:length]})
	}
	_, _ = agent.CloseStdin(ctx, &protocol.CloseStdinRequest{ContainerId: id, ExecId: id})
}

// runContainer passes on a command's output, and returns its exit code.
func runContainer(ctx context.Context, agent *vm.Agent, guestRoot string, command []string) (int, error) {
	if err := create(ctx, agent, newSpec(guestRoot, command)); err != nil {
		return 0, err
	}
	if _, err := agent.StartContainer(ctx, &protocol.StartContainerRequest{ContainerId: id}); err != nil {
		return 0, fmt.Errorf("cannot start the container: %w", err)
	}
	go feed(ctx, agent)
	var streams sync.WaitGroup
	var stdoutErr, stderrErr error
	streams.Go(func() { stdoutErr = drain(ctx, os.Stdout, agent.ReadStdout) })
	streams.Go(func() { stderrErr = drain(ctx, os.Stderr, agent.ReadStderr) })
	streams.Wait()
	end, err := agent.WaitProcess(ctx, &protocol.WaitProcessRequest{ContainerId: id, ExecId: id})
	if err != nil {
		return 0, fmt.Errorf("cannot wait for the container: %w", err)
	}
	return int(end.GetStatus()), errors.Join(stdoutErr, stderrErr)
}

func drain(ctx context.Context, to io.Writer, read func(context.Context, *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error)) error {
	for {
		chunk, err := read(ctx, &protocol.ReadStreamRequest{ContainerId: id, ExecId: id, Len: protocol.MaxRead})
		if err != nil || len(chunk.GetData()) == 0 {
			return err
		}
		if _, err := to.Write(chunk.GetData()); err != nil {
			return err
		}
	}
}
