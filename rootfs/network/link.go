// Package network makes the guest's network namespace a copy of the pod's on the node.
package network

import (
	"errors"
	"fmt"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
)

// LoopbackUp brings up lo.
func LoopbackUp() error {
	const loopbackIndex = 1
	return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}})
}

// UpdateInterface configures the link that has the given hardware address, and brings it up.
func UpdateInterface(wanted *protocol.Interface) error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	for _, link := range links {
		if address := link.Attrs().HardwareAddr; address != nil && strings.EqualFold(address.String(), wanted.GetHwAddr()) {
			if err := configure(link, wanted); err != nil {
				return fmt.Errorf("cannot configure %s: %w", wanted.Name, err)
			}
			return nil
		}
	}
	return errdefs.ErrNotFound.WithMessage(fmt.Sprintf("the guest has no interface with the address %q", wanted.GetHwAddr()))
}

func configure(link netlink.Link, wanted *protocol.Interface) error {
	if wanted.Name != "" && wanted.Name != link.Attrs().Name {
		if err := rename(link, wanted.Name); err != nil {
			return err
		}
	}
	if mtu := int(wanted.Mtu); mtu != 0 && mtu != link.Attrs().MTU {
		if err := netlink.LinkSetMTU(link, mtu); err != nil {
			return fmt.Errorf("MTU %d: %w", mtu, err)
		}
	}
	if wanted.RawFlags&unix.IFF_NOARP != 0 {
		if err := netlink.LinkSetARPOff(link); err != nil {
			return err
		}
	}
	for _, ip := range wanted.IPAddresses {
		address, err := netlink.ParseAddr(ip.Address + "/" + ip.Mask)
		if err != nil {
			return errdefs.ErrInvalidArgument.WithMessage(err.Error())
		}
		if address.IP.To4() == nil {
			address.Flags = unix.IFA_F_NODAD // the node has made sure, and the pod would have to wait
		}
		if err := netlink.AddrReplace(link, address); err != nil {
			return fmt.Errorf("address %s: %w", address, err)
		}
	}
	return netlink.LinkSetUp(link)
}

// rename takes the name from any link that got it at boot, and still awaits its own.
func rename(link netlink.Link, name string) error {
	holder, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkSetName(holder, fmt.Sprintf("unnamed%d", holder.Attrs().Index))
	}
	if err != nil && !errors.As(err, &netlink.LinkNotFoundError{}) {
		return err
	}
	return netlink.LinkSetName(link, name)
}

func linkIndex(name string) (int, error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return 0, fmt.Errorf("interface %q: %w", name, err)
	}
	return link.Attrs().Index, nil
}
