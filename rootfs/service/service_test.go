//go:build e2e

package service

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"skerry.io/skerry/rootfs/protocol"
)

func code(_ any, err error) codes.Code { return status.Code(err) }

func TestOutputAndStatus(t *testing.T) {
	g := startGuest(t)
	g.ok(g.Check(t.Context(), &protocol.CheckRequest{}))
	c := g.run("c", "printf %50000s last; printf oops >&2; exit 42")
	require.Equal(t, result{42, fmt.Sprintf("%50000s", "last"), "oops"}, c.finish())
	require.Equal(t, codes.NotFound, code(c.signal(15)))
	require.Equal(t, codes.FailedPrecondition, code(c.tryExec("e", script("true"))))
	g.ok(g.RemoveContainer(t.Context(), &protocol.RemoveContainerRequest{ContainerId: "c"}))
	require.Equal(t, result{0, "pod\n", ""}, g.run("c", "hostname").finish())
}

func TestRefusals(t *testing.T) {
	g := startGuest(t)
	spec := g.spec(script(""))
	spec.Process.Args = []string{"absent"}
	require.ErrorContains(t, g.create("c", spec, false), `"absent": executable file not found`)
	c := g.run("c", "sleep 600")
	_, err := c.tryExec("e", spec.Process)
	require.ErrorContains(t, err, `"absent": executable file not found`)
	require.Equal(t, codes.AlreadyExists, code(c.tryExec("c", script("true"))))
	require.Equal(t, codes.AlreadyExists, code(nil, g.create("c", spec, false)))
	require.Equal(t, codes.InvalidArgument, code(nil, g.create("../c", spec, false)))
	spec.Linux.Namespaces[0].Type = specs.UserNamespace
	require.ErrorContains(t, g.create("d", spec, false), "cannot have a user namespace")
}

func TestExec(t *testing.T) {
	c := startGuest(t).run("c", "sleep 600")
	e := c.exec("e", script("wc -c; exit 3"))
	e.write(strings.Repeat("x", 1<<20))
	e.closeStdin()
	require.Equal(t, result{3, "1048576\n", ""}, e.finish())
	require.Equal(t, codes.NotFound, code(e.signal(0)))

	require.EqualValues(t, 139, c.exec("e", script("kill -SEGV $$")).finish().status)
	require.Equal(t, result{0, "gone\n", ""}, c.exec("e", script("sleep 600 & echo gone")).finish())

	e = c.exec("e", script("echo ready; exec sleep 600"))
	e.await("ready\n")
	c.ok(handle{c.guest, "c", ""}.signal(uint32(unix.SIGTERM)))
	require.EqualValues(t, 143, e.finish().status)
}

func TestTerminal(t *testing.T) {
	g := startGuest(t)
	process := script("read line; stty size; exec sleep 600")
	process.Terminal = true
	c := g.start("c", g.spec(process), false)
	e := c.exec("e", process)
	for _, h := range []handle{c, e} {
		g.ok(g.TtyWinResize(t.Context(), &protocol.TtyWinResizeRequest{ContainerId: "c", ExecId: h.id, Row: 33, Column: 99}))
		h.write("\n")
		h.await("33 99\r\n")
	}
	e.write("\x03")
	require.EqualValues(t, 130, e.finish().status)

	process.Args[2] = "cat; printf last"
	e = c.exec("e", process)
	e.closeStdin()
	require.Equal(t, result{0, "last", ""}, e.finish())
}

func TestSharing(t *testing.T) {
	g := startGuest(t)
	const namespaces = "for n in ipc uts net; do readlink /proc/self/ns/$n; done; "
	first := g.run("first", "echo kept >/dev/shm/f; echo ready; exec sleep 600")
	first.await("ready\n")
	shared := first.exec("e", script(namespaces)).finish().stdout
	require.Equal(t, result{0, shared + "kept\n1\n", ""}, g.run("own", namespaces+"cat /dev/shm/f; echo $$").finish())

	joined := g.start("joined", g.spec(script("tail -f /dev/null & cat /proc/1/comm")), true)
	require.Equal(t, result{0, "sleep\n", ""}, joined.finish())
	require.Empty(t, first.exec("e", script("pidof tail | xargs -r -I{} cat /proc/{}/cmdline")).finish().stdout)

	g.ok(first.signal(uint32(unix.SIGKILL)))
	require.EqualValues(t, 137, first.finish().status)
	require.ErrorContains(t, g.create("late", g.spec(script("true")), true), "pid namespace ended")
}

func TestConfinement(t *testing.T) {
	g := startGuest(t)
	spec := g.spec(script(`ulimit -n; grep CapBnd /proc/self/status; wc -c </proc/version; touch /f 2>&1; mkdir /dev/shm/d 2>&1
		cat /proc/sys/net/core/somaxconn /proc/sys/kernel/shmmni /proc/self/oom_score_adj; id -u`))
	spec.Root.Readonly = true
	spec.Process.User.UID = 1000
	spec.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: 77, Hard: 77}}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: []string{"CAP_KILL"}}
	spec.Linux.MaskedPaths = []string{"/proc/version"}
	spec.Linux.Sysctl = map[string]string{"net.core.somaxconn": "321", "kernel.shmmni": "123"}
	spec.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{
		{Names: []string{"mkdir", "mkdirat"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.EMLINK))},
	}}
	require.Equal(t, result{stdout: "77\nCapBnd:\t0000000000000020\n0\ntouch: /f: Read-only file system\n" +
		"mkdir: can't create directory '/dev/shm/d': Too many links\n321\n123\n0\n1000\n"}, g.start("c", spec, false).finish())
}

func TestPauseUpdateAndStats(t *testing.T) {
	g := startGuest(t)
	c := g.run("c", "sleep 600")
	g.ok(g.UpdateContainer(t.Context(), &protocol.UpdateContainerRequest{ContainerId: "c"}))
	g.ok(g.PauseContainer(t.Context(), &protocol.PauseContainerRequest{ContainerId: "c"}))
	_, err := c.tryExec("e", script("true"))
	require.ErrorContains(t, err, "paused")
	g.ok(g.ResumeContainer(t.Context(), &protocol.ResumeContainerRequest{ContainerId: "c"}))
	require.Zero(t, c.exec("e", script("true")).finish())
	response, err := g.StatsContainer(t.Context(), &protocol.StatsContainerRequest{ContainerId: "c"})
	require.NoError(t, err)
	require.NotZero(t, response.CgroupStats.CpuStats.CpuUsage.TotalUsage)
	g.ok(g.PauseContainer(t.Context(), &protocol.PauseContainerRequest{ContainerId: "c"})) // and is removed so
}

func TestNetwork(t *testing.T) {
	g := startGuest(t)
	wanted := &protocol.Interface{Name: "eth0", HwAddr: guestMAC, Mtu: 1400, IPAddresses: []*protocol.IPAddress{
		{Address: "192.0.2.5", Mask: "24"}, {Family: protocol.IPFamily_v6, Address: "2001:db8::5", Mask: "64"},
	}}
	g.ok(g.UpdateInterface(t.Context(), &protocol.UpdateInterfaceRequest{Interface: wanted}))
	g.ok(g.UpdateRoutes(t.Context(), &protocol.UpdateRoutesRequest{Routes: &protocol.Routes{Routes: []*protocol.Route{
		{Gateway: "198.51.100.1", Device: "eth0"},
		{Dest: "198.51.100.1/32", Device: "eth0", Scope: unix.RT_SCOPE_LINK},
		{Gateway: "2001:db8::1", Device: "eth0", Family: protocol.IPFamily_v6},
	}}}))
	g.ok(g.AddARPNeighbors(t.Context(), &protocol.AddARPNeighborsRequest{Neighbors: &protocol.ARPNeighbors{ARPNeighbors: []*protocol.ARPNeighbor{
		{ToIPAddress: &protocol.IPAddress{Address: "198.51.100.1"}, Device: "eth0", Lladdr: "02:00:00:00:00:02"},
	}}}))
	seen := g.run("c", "ip address show eth0; ip route; ip -6 route; cat /proc/net/arp").finish().stdout
	for _, want := range []string{
		guestMAC, "mtu 1400", "192.0.2.5/24", "2001:db8::5/64", "default via 198.51.100.1", "default via 2001:db8::1", "02:00:00:00:00:02",
	} {
		require.Contains(t, seen, want)
	}
	wanted.HwAddr = "02:00:00:00:00:09"
	require.Equal(t, codes.NotFound, code(g.UpdateInterface(t.Context(), &protocol.UpdateInterfaceRequest{Interface: wanted})))
}
