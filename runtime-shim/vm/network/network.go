// Package network hands the interfaces of a network namespace to a guest.
//
// Each interface stays where it is, with its addresses, so that whoever made it finds it as it was.
// Traffic control joins it to a tap in both directions, and the guest takes over its identity.
package network

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"

	"skerry.io/skerry/runtime-shim/vm/namespace"
)

// Network is a namespace whose interfaces lead to taps.
type Network struct {
	// Taps are in the order in which the guest must find them.
	Taps  []Tap
	Guest Settings

	namespace *namespace.Namespace
	undo      []func() error // To run in the namespace, the last first.
}

// Join takes every interface that is up, but for the loopback. If it fails, it takes none.
func Join(in *namespace.Namespace) (*Network, error) {
	n := &Network{namespace: in}
	if err := in.Do(n.joinAll); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Network) joinAll() error {
	// Linux gives every loopback this index. In a container it is the runtime that raises it.
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}); err != nil {
		return fmt.Errorf("cannot raise the pod's loopback: %w", err)
	}
	links, err := guestLinks()
	if err != nil {
		return err
	}
	if n.Guest, err = survey(links); err != nil {
		return fmt.Errorf("cannot copy the pod's network settings: %w", err)
	}
	for _, link := range links {
		if err := n.join(link); err != nil {
			return fmt.Errorf("cannot give the interface %s to the VM: %w", link.Attrs().Name, err)
		}
	}
	return nil
}

func (n *Network) join(link netlink.Link) error {
	file, err := openTap()
	if err != nil {
		return err
	}
	n.undo = append(n.undo, file.Close)
	tap, err := netlink.LinkByName(file.Name())
	if err != nil {
		return err
	}
	// Closing is not enough while another process has the descriptor.
	n.undo = append(n.undo, func() error { return unlessGone(netlink.LinkDel(tap)) })
	if err := raiseQuietly(tap, link.Attrs().MTU); err != nil {
		return err
	}
	if err := redirect(tap, link); err != nil {
		return err
	}
	if err := redirect(link, tap); err != nil {
		return err
	}
	n.undo = append(n.undo, func() error { return stopRedirecting(link) })
	n.Taps = append(n.Taps, Tap{File: file, MAC: link.Attrs().HardwareAddr, MTU: link.Attrs().MTU})
	return nil
}

// Close gives the interfaces back to the namespace.
func (n *Network) Close() error {
	return n.namespace.Do(func() (err error) {
		for ; len(n.undo) > 0; n.undo = n.undo[:len(n.undo)-1] {
			err = errors.Join(err, n.undo[len(n.undo)-1]())
		}
		return err
	})
}

// Restore does the work of Close for a VM whose processes have died. It leaves a living VM alone.
func Restore(in *namespace.Namespace) error { return in.Do(removeOrphans) }
