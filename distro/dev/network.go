package dev

import (
	"fmt"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The cluster's namespace has one bridge, which joins the nodes and the control
// plane. With --online, slirp4netns sits on it too, as gateway and name server.
const (
	bridge    = "br0"
	uplinkTap = "uplink"
)

var (
	nodeNetwork    = netip.MustParsePrefix("10.77.0.0/24")
	hostAddress    = netip.MustParseAddr("10.77.0.1")
	uplinkGateway  = netip.MustParseAddr("10.77.0.2")
	uplinkResolver = netip.MustParseAddr("10.77.0.3")
	podNetwork     = netip.MustParsePrefix("10.244.0.0/16")
	serviceNetwork = netip.MustParsePrefix("10.96.0.0/16")
)

func (n node) address() netip.Addr {
	return netip.AddrFrom4([4]byte{10, 77, 0, byte(10 + n.number)})
}

func (n node) podCIDR() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, byte(n.number), 0}), 24)
}

func (n node) tap() string { return fmt.Sprintf("tap%d", n.number) }

// networkScript is the input of "ip -batch".
func (c *cluster) networkScript() string {
	var script strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&script, format+"\n", args...) }
	line("link set lo up")
	// A bridge without an address of its own changes it as ports come and go.
	line("link add %s address 52:54:00:77:01:00 up type bridge", bridge)
	line("address add %s/%d dev %s", hostAddress, nodeNetwork.Bits(), bridge)
	plug := func(tap string) {
		line("tuntap add %s mode tap", tap)
		line("link set %s master %s up", tap, bridge)
	}
	for _, n := range c.nodes() {
		plug(n.tap())
		line("route add %s via %s", n.podCIDR(), n.address())
	}
	if c.Spec.Online {
		plug(uplinkTap)
	}
	return script.String()
}

// setUpNetwork must run inside the cluster's namespace.
func (c *cluster) setUpNetwork() error {
	const tapDevice = "/dev/net/tun"
	if err := unix.Access(tapDevice, unix.R_OK|unix.W_OK); err != nil {
		return fmt.Errorf("%s: %w; load the tun module, and run as a user who may open that device", tapDevice, err)
	}
	script := c.path("network.ip")
	if err := os.WriteFile(script, []byte(c.networkScript()), 0o600); err != nil {
		return err
	}
	return runTool("ip", "-batch", script)
}
