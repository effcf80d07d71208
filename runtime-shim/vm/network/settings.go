package network

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
)

// Settings is what the guest needs to stand in for the namespace.
type Settings struct {
	Interfaces []*protocol.Interface
	Routes     []*protocol.Route
	Neighbours []*protocol.ARPNeighbor
}

// Apply gives the settings to a guest.
func (s Settings) Apply(ctx context.Context, agent protocol.AgentServiceService) error {
	for _, link := range s.Interfaces {
		if _, err := agent.UpdateInterface(ctx, &protocol.UpdateInterfaceRequest{Interface: link}); err != nil {
			return fmt.Errorf("cannot set up %s in the guest: %w", link.Name, err)
		}
	}
	if len(s.Routes) > 0 {
		if _, err := agent.UpdateRoutes(ctx, &protocol.UpdateRoutesRequest{Routes: &protocol.Routes{Routes: s.Routes}}); err != nil {
			return fmt.Errorf("cannot set the guest's routes: %w", err)
		}
	}
	if len(s.Neighbours) > 0 {
		if _, err := agent.AddARPNeighbors(ctx, &protocol.AddARPNeighborsRequest{Neighbors: &protocol.ARPNeighbors{ARPNeighbors: s.Neighbours}}); err != nil {
			return fmt.Errorf("cannot set the guest's neighbours: %w", err)
		}
	}
	return nil
}

func survey(links []netlink.Link) (s Settings, err error) {
	names := map[int]string{}
	for _, link := range links {
		names[link.Attrs().Index] = link.Attrs().Name
		if err := s.addInterface(link); err != nil {
			return s, err
		}
		if err := s.addNeighbours(link.Attrs()); err != nil {
			return s, err
		}
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return s, err
	}
	s.Routes, err = guestRoutes(routes, names)
	return s, err
}

func (s *Settings) addInterface(link netlink.Link) error {
	addresses, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	a := link.Attrs()
	described := &protocol.Interface{
		Device: a.Name, Name: a.Name, HwAddr: a.HardwareAddr.String(), Mtu: uint64(a.MTU), RawFlags: a.RawFlags & unix.IFF_NOARP,
	}
	for _, address := range addresses {
		if !isDerived(address.IP, a.HardwareAddr) {
			length, _ := address.Mask.Size()
			described.IPAddresses = append(described.IPAddresses, &protocol.IPAddress{
				Family: familyOf(address.IP), Address: address.IP.String(), Mask: strconv.Itoa(length),
			})
		}
	}
	s.Interfaces = append(s.Interfaces, described)
	return nil
}

// isDerived tells whether the guest gives itself the address, as the IPv6 link-local one of its MAC.
func isDerived(ip net.IP, mac net.HardwareAddr) bool {
	return len(mac) == 6 && ip.Equal(net.IP{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}

func (s *Settings) addNeighbours(link *netlink.LinkAttrs) error {
	neighbours, err := netlink.NeighList(link.Index, netlink.FAMILY_ALL)
	for _, n := range neighbours {
		if n.State == netlink.NUD_PERMANENT && n.IP != nil {
			s.Neighbours = append(s.Neighbours, &protocol.ARPNeighbor{
				ToIPAddress: &protocol.IPAddress{Family: familyOf(n.IP), Address: n.IP.String()},
				Device:      link.Name, Lladdr: n.HardwareAddr.String(), State: int32(n.State), Flags: int32(n.Flags),
			})
		}
	}
	return err
}

// guestRoutes leaves out the routes that come with addresses. The protocol has no metrics, so of
// several routes to one destination it keeps the preferred one.
func guestRoutes(routes []netlink.Route, names map[int]string) (kept []*protocol.Route, err error) {
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return cmp.Compare(a.Priority, b.Priority) })
	seen := map[string]bool{}
	for _, route := range routes {
		if (route.Family != unix.AF_INET && route.Family != unix.AF_INET6) || seen[route.Dst.String()] {
			continue
		}
		seen[route.Dst.String()] = true
		if len(route.MultiPath) > 0 || route.Via != nil {
			return nil, fmt.Errorf("the route to %s has several gateways, or one of another family, which a VM does not support: give it one gateway", route.Dst)
		}
		if name := names[route.LinkIndex]; name != "" && route.Protocol != unix.RTPROT_KERNEL {
			kept = append(kept, describeRoute(&route, name))
		}
	}
	return kept, nil
}

func describeRoute(route *netlink.Route, device string) *protocol.Route {
	described := &protocol.Route{
		Device: device, Family: familyOf(route.Dst.IP), Scope: uint32(route.Scope),
		Flags: uint32(route.Flags & unix.RTNH_F_ONLINK), Mtu: uint32(route.MTU),
	}
	if length, _ := route.Dst.Mask.Size(); length > 0 {
		described.Dest = route.Dst.String()
	}
	if route.Gw != nil {
		described.Gateway = route.Gw.String()
	}
	if route.Src != nil {
		described.Source = route.Src.String()
	}
	return described
}

func familyOf(ip net.IP) protocol.IPFamily {
	if ip.To4() != nil {
		return protocol.IPFamily_v4
	}
	return protocol.IPFamily_v6
}
