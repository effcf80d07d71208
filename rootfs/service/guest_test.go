//go:build e2e

package service

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/containerd/ttrpc"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/cgroup"
	"skerry.io/skerry/rootfs/network"
	"skerry.io/skerry/rootfs/protocol"
)

// These tests put namespaces in a guest's place, and run the real runc there. They need root and
// `make build`. They share this machine's clock and memory, so they set neither.

const (
	built    = "../../build/" + runtime.GOARCH
	guestMAC = "02:00:00:00:00:01"
)

func TestMain(m *testing.M) {
	if os.Args[0] == "guest" && os.Getpid() == 1 {
		log.Fatal(beGuest(os.Args[1]))
	}
	os.Exit(m.Run())
}

func beGuest(runc string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	mac, _ := net.ParseMAC(guestMAC)
	inherited := os.NewFile(3, "listener")
	listener, err := net.FileListener(inherited)
	err = errors.Join(err, inherited.Close(),
		unix.Mount("proc", "/proc", "proc", 0, ""),
		unix.Mount("sysfs", "/sys", "sysfs", 0, ""),
		unix.Mount("cgroup2", cgroup.Mount, "cgroup2", 0, ""),
		unix.Mount("tmpfs", "/run", "tmpfs", 0, ""),
		network.LoopbackUp(),
		netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth1", HardwareAddr: mac}, PeerName: "eth0"}),
	)
	if err != nil {
		return err
	}
	return Serve(context.Background(), listener, Config{Runc: runc, StateDir: "/run/agent"})
}

type guest struct {
	protocol.AgentServiceService
	protocol.HealthService
	t    *testing.T
	root string // of every container
}

func ownCgroup(t *testing.T) int {
	mount := cgroup.Mount
	if _, err := os.Stat(mount + "/unified"); err == nil {
		mount += "/unified"
	}
	dir, err := os.MkdirTemp(mount, "skerry-agent-")
	require.NoError(t, err, "these tests need root")
	file, err := os.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() {
		file.Close()
		os.Remove(dir + cgroup.Pod)
		require.NoError(t, os.Remove(dir))
	})
	return int(file.Fd())
}

func startGuest(t *testing.T) *guest {
	dir := t.TempDir()
	g := &guest{t: t, root: dir + "/root"}
	require.NoError(t, os.MkdirAll(g.root, 0o755))
	output, err := exec.Command("cp", "--archive", built+"/base/bin/.", g.root+"/bin").CombinedOutput()
	require.NoError(t, err, "run `make build` first: %s", output)
	runc, err := filepath.Abs(built + "/programs/runc/runc")
	require.NoError(t, err)

	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: dir + "/agent"})
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	socket, err := listener.File()
	require.NoError(t, err)
	defer socket.Close()
	agent := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"guest", runc}, Stderr: os.Stderr, ExtraFiles: []*os.File{socket},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
			UseCgroupFD: true, CgroupFD: ownCgroup(t), Pdeathsig: unix.SIGKILL,
		},
	}
	require.NoError(t, agent.Start())
	t.Cleanup(func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
	})

	conn, err := net.Dial("unix", listener.Addr().String())
	require.NoError(t, err)
	client := ttrpc.NewClient(conn)
	g.AgentServiceService, g.HealthService = protocol.NewAgentServiceClient(client), protocol.NewHealthClient(client)
	g.ok(g.CreateSandbox(t.Context(), &protocol.CreateSandboxRequest{Hostname: "pod", Storages: shm()}))
	t.Cleanup(func() {
		defer client.Close()
		g.ok(g.DestroySandbox(context.Background(), &protocol.DestroySandboxRequest{}))
	})
	return g
}

func shm() []*protocol.Storage {
	return []*protocol.Storage{{
		Driver: protocol.DriverEphemeral, Source: "shm", Fstype: "tmpfs", MountPoint: protocol.ShmDir,
		Options: []string{"nosuid", "nodev", "mode=1777", "size=1m"},
	}}
}

func (g *guest) ok(_ any, err error) {
	g.t.Helper()
	require.NoError(g.t, err)
}
