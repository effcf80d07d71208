package network

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/vm/namespace"
	"skerry.io/skerry/runtime-shim/vm/vmtest"
)

func TestMain(m *testing.M) { vmtest.Main(m) }

func pathOf(netns *namespace.Namespace) string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), netns.Fd())
}

// newPod links two namespaces as CNI would, and keeps the node's end silent.
func newPod(t *testing.T) (pod, node *namespace.Namespace) {
	pod, node = vmtest.NewNetwork(t), vmtest.NewNetwork(t)
	vmtest.Shell(t, pod, `
		ip link add eth0 address 02:00:00:00:00:02 mtu 1400 type veth peer name host address 02:00:00:00:00:01 mtu 1400 netns `+pathOf(node)+`
		ip address add 10.0.0.2/24 dev eth0
		ip link set eth0 up`)
	vmtest.Shell(t, node, `
		echo 1 >/proc/sys/net/ipv6/conf/host/disable_ipv6
		ip address add 10.0.0.1/24 dev host
		ip link set host up`)
	return pod, node
}

func join(t *testing.T, pod *namespace.Namespace) *Network {
	n, err := Join(pod)
	require.NoError(t, err)
	t.Cleanup(func() { _ = n.Close() })
	return n
}

// startGuest makes a namespace with the pod's identity, and carries frames as the back ends do.
func startGuest(t *testing.T, tap Tap) *namespace.Namespace {
	guest := vmtest.NewNetwork(t)
	var own *os.File
	require.NoError(t, guest.Do(func() (err error) {
		own, err = openTap()
		return err
	}))
	vmtest.Shell(t, guest, fmt.Sprintf("ip link set %s address %s mtu %d up; ip address add 10.0.0.2/24 dev %[1]s", own.Name(), tap.MAC, tap.MTU))
	ends := [2]*os.File{pollable(t, tap.File), pollable(t, own)}
	require.NoError(t, own.Close())
	for i := range ends {
		go func() {
			frame := make([]byte, 1<<16)
			for size, err := ends[i].Read(frame); err == nil; size, err = ends[i].Read(frame) {
				_, _ = ends[1-i].Write(frame[:size])
			}
		}()
	}
	return guest
}

func pollable(t *testing.T, file *os.File) *os.File {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	require.NoError(t, err)
	require.NoError(t, unix.SetNonblock(fd, true))
	copied := os.NewFile(uintptr(fd), file.Name())
	t.Cleanup(func() { _ = copied.Close() })
	return copied
}

// requireReaches sends many frames' worth from the node to the pod's address, where only server listens.
func requireReaches(t *testing.T, node, server *namespace.Namespace) {
	var listener net.Listener
	var client net.Conn
	require.NoError(t, server.Do(func() (err error) {
		listener, err = net.Listen("tcp4", "10.0.0.2:0")
		return err
	}))
	defer listener.Close()
	require.NoError(t, node.Do(func() (err error) {
		client, err = net.DialTimeout("tcp4", listener.Addr().String(), 10*time.Second)
		return err
	}))
	sent := bytes.Repeat([]byte("skerry"), 50000)
	go func() { _, _ = client.Write(sent); _ = client.Close() }()
	accepted, err := listener.Accept()
	require.NoError(t, err)
	defer accepted.Close()
	require.NoError(t, accepted.SetDeadline(time.Now().Add(30*time.Second)))
	var received bytes.Buffer
	_, err = received.ReadFrom(accepted)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, received.Bytes()))
}

func TestTheGuestStandsInForThePodUntilClose(t *testing.T) {
	pod, node := newPod(t)
	n := join(t, pod)
	require.Len(t, n.Taps, 1)
	requireReaches(t, node, startGuest(t, n.Taps[0]))

	require.NoError(t, n.Close())
	require.NotRegexp(t, "skerry|ingress", vmtest.Shell(t, pod, "ip link; tc qdisc"))
	requireReaches(t, node, pod)
}

func TestTheTapSendsNothingByItself(t *testing.T) {
	pod, _ := newPod(t)
	tap := pollable(t, join(t, pod).Taps[0].File)
	require.NoError(t, tap.SetReadDeadline(time.Now().Add(1500*time.Millisecond)))
	_, err := tap.Read(make([]byte, 2048))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestRestoreUndoesOnlyADeadVMsWork(t *testing.T) {
	pod, node := newPod(t)
	n := join(t, pod)
	_, err := Join(pod)
	require.ErrorContains(t, err, "another VM")
	require.NoError(t, Restore(pod))
	require.Contains(t, vmtest.Shell(t, pod, "tc filter show dev eth0 ingress"), "Redirect to device skerry0")

	require.NoError(t, n.Taps[0].File.Close())
	require.NoError(t, Restore(pod))
	requireReaches(t, node, pod)
}

func TestCloseAfterTheInterfaceHasGone(t *testing.T) {
	pod, _ := newPod(t)
	n := join(t, pod)
	vmtest.Shell(t, pod, "ip link delete eth0")
	require.NoError(t, n.Close())
}

func TestNoInterface(t *testing.T) {
	pod := vmtest.NewNetwork(t)
	n := join(t, pod)
	require.Empty(t, n.Taps)
	require.Zero(t, n.Guest)
	require.Contains(t, vmtest.Shell(t, pod, "ip link show lo"), "UP")
}

func TestSettings(t *testing.T) {
	pod, node := newPod(t)
	vmtest.Shell(t, pod, `
		ip link set eth0 down; ip link set eth0 name net1 up
		ip link add eth0 address 02:00:00:00:00:03 type veth peer name other netns `+pathOf(node)+`
		ip link set eth0 arp off up
		ip link add unused type veth peer name unused2
		ip address add fd00::2/64 dev net1 nodad
		ip route add default via 10.0.0.9 metric 200
		ip route add default via 10.0.0.1 metric 100 mtu 1300
		ip route add 10.1.0.0/16 via 10.9.9.9 dev eth0 onlink src 10.0.0.2
		ip route add 10.2.0.1 dev net1
		ip route add default via fd00::1
		ip neighbour add 10.0.0.1 lladdr 02:00:00:00:00:01 dev net1
		ip neighbour add 10.0.0.7 lladdr 02:00:00:00:00:07 dev net1 nud stale`)
	got, err := json.Marshal(join(t, pod).Guest)
	require.NoError(t, err)
	require.JSONEq(t, `{
		"Interfaces": [
			{"device": "eth0", "name": "eth0", "hwAddr": "02:00:00:00:00:03", "mtu": 1500, "raw_flags": 128},
			{"device": "net1", "name": "net1", "hwAddr": "02:00:00:00:00:02", "mtu": 1400,
				"IPAddresses": [{"address": "10.0.0.2", "mask": "24"}, {"family": 1, "address": "fd00::2", "mask": "64"}]}],
		"Routes": [
			{"dest": "10.1.0.0/16", "gateway": "10.9.9.9", "device": "eth0", "source": "10.0.0.2", "flags": 4},
			{"dest": "10.2.0.1/32", "device": "net1", "scope": 253},
			{"gateway": "10.0.0.1", "device": "net1", "mtu": 1300},
			{"gateway": "fd00::1", "device": "net1", "family": 1}],
		"Neighbours": [{"toIPAddress": {"address": "10.0.0.1"}, "device": "net1", "lladdr": "02:00:00:00:00:01", "state": 128}]}`, string(got))
}

func TestWhatCannotBeCopiedIsRefused(t *testing.T) {
	pod, _ := newPod(t)
	vmtest.Shell(t, pod, "ip tuntap add tunnel mode tun; ip link set tunnel up")
	_, err := Join(pod)
	require.ErrorContains(t, err, "only Ethernet interfaces, and tunnel")

	_, everywhere, _ := net.ParseCIDR("0.0.0.0/0")
	_, err = guestRoutes([]netlink.Route{{Family: unix.AF_INET, Dst: everywhere, MultiPath: make([]*netlink.NexthopInfo, 2)}}, nil)
	require.ErrorContains(t, err, "several gateways")
}
