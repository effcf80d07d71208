package network

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink"
)

// guestLinks lists the interfaces that the guest gets.
func guestLinks() ([]netlink.Link, error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("cannot list the pod's interfaces: %w", err)
	}
	links = slices.DeleteFunc(links, func(link netlink.Link) bool {
		return link.Attrs().Flags&(net.FlagUp|net.FlagLoopback) != net.FlagUp
	})
	for _, link := range links {
		if a := link.Attrs(); a.EncapType != "ether" {
			return nil, fmt.Errorf("a VM takes only Ethernet interfaces, and %s is of type %s: attach the pod to another network", a.Name, link.Type())
		}
	}
	// The guest calls them eth0 and so on until it renames them. One that has such a name already goes
	// to that place, so that no renaming collides.
	for place := range links {
		name := "eth" + strconv.Itoa(place)
		if i := slices.IndexFunc(links, func(link netlink.Link) bool { return link.Attrs().Name == name }); i >= 0 {
			links[place], links[i] = links[i], links[place]
		}
	}
	return links, nil
}
