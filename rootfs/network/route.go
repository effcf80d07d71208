package network

import (
	"cmp"
	"fmt"
	"net"

	"github.com/containerd/errdefs"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
)

// UpdateRoutes adds or replaces routes. Those without a gateway go first, as they may lead to one.
func UpdateRoutes(routes []*protocol.Route) error {
	for _, direct := range []bool{true, false} {
		for _, route := range routes {
			if direct != (route.Gateway == "") {
				continue
			}
			if err := replaceRoute(route); err != nil {
				return fmt.Errorf("cannot add the route to %s: %w", cmp.Or(route.Dest, "default"), err)
			}
		}
	}
	return nil
}

func replaceRoute(wanted *protocol.Route) (err error) {
	route := &netlink.Route{
		Scope: netlink.Scope(wanted.Scope),
		Flags: int(wanted.Flags & unix.RTNH_F_ONLINK),
		MTU:   int(wanted.Mtu),
	}
	if route.LinkIndex, err = linkIndex(wanted.Device); err != nil {
		return err
	}
	if route.Gw, err = parseIP(wanted.Gateway); err != nil {
		return err
	}
	if route.Src, err = parseIP(wanted.Source); err != nil {
		return err
	}
	everywhere := "0.0.0.0/0"
	if wanted.Family == protocol.IPFamily_v6 {
		everywhere = "::/0"
	}
	if _, route.Dst, err = net.ParseCIDR(cmp.Or(wanted.Dest, everywhere)); err != nil {
		return errdefs.ErrInvalidArgument.WithMessage(err.Error())
	}
	return netlink.RouteReplace(route)
}

// AddNeighbors adds or replaces entries of the ARP and NDP tables.
func AddNeighbors(neighbors []*protocol.ARPNeighbor) error {
	for _, neighbor := range neighbors {
		if err := setNeighbor(neighbor); err != nil {
			return fmt.Errorf("cannot add the neighbour %s: %w", neighbor.ToIPAddress.GetAddress(), err)
		}
	}
	return nil
}

func setNeighbor(wanted *protocol.ARPNeighbor) (err error) {
	neighbor := &netlink.Neigh{State: cmp.Or(int(wanted.State), netlink.NUD_PERMANENT), Flags: int(wanted.Flags)}
	if neighbor.LinkIndex, err = linkIndex(wanted.Device); err != nil {
		return err
	}
	if neighbor.IP, err = parseIP(wanted.ToIPAddress.GetAddress()); err != nil {
		return err
	}
	if wanted.Lladdr != "" {
		if neighbor.HardwareAddr, err = net.ParseMAC(wanted.Lladdr); err != nil {
			return errdefs.ErrInvalidArgument.WithMessage(err.Error())
		}
	}
	return netlink.NeighSet(neighbor)
}

// parseIP returns nil for an empty text.
func parseIP(text string) (net.IP, error) {
	ip := net.ParseIP(text)
	if ip == nil && text != "" {
		return nil, errdefs.ErrInvalidArgument.WithMessage(fmt.Sprintf("%q is not an IP address", text))
	}
	return ip, nil
}
