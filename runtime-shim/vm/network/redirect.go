package network

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ourPriority tells our filters from those of others.
const ourPriority = 'S'<<8 | 'K'

var ingressHandle = netlink.MakeHandle(0xffff, 0)

func ingress(link netlink.Link) netlink.Qdisc {
	return &netlink.Ingress{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: link.Attrs().Index, Handle: ingressHandle, Parent: netlink.HANDLE_INGRESS}}
}

// redirect sends out through one link all that arrives on another, before the node's Linux looks at it.
func redirect(from, to netlink.Link) error {
	const needs = "the node's kernel needs NET_SCH_INGRESS, NET_CLS_U32 and NET_ACT_MIRRED"
	if err := netlink.QdiscAdd(ingress(from)); errors.Is(err, unix.EEXIST) {
		return errors.New("another VM or a tc filter takes its packets already: give the VM a network namespace of its own")
	} else if err != nil {
		return fmt.Errorf("%w: %s", err, needs)
	}
	err := netlink.FilterAdd(&netlink.U32{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: from.Attrs().Index, Parent: ingressHandle, Priority: ourPriority, Protocol: unix.ETH_P_ALL},
		Actions:     []netlink.Action{netlink.NewMirredAction(to.Attrs().Index)},
	})
	if err != nil {
		return errors.Join(fmt.Errorf("%w: %s", err, needs), stopRedirecting(from))
	}
	return nil
}

func stopRedirecting(link netlink.Link) error { return unlessGone(netlink.QdiscDel(ingress(link))) }

// unlessGone forgives the absence of a link: CNI and Docker may take theirs away before the VM ends.
func unlessGone(err error) error {
	if errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}

// isOrphan tells whether a filter is ours, and its tap has gone.
func isOrphan(filter netlink.Filter) bool {
	u32, ok := filter.(*netlink.U32)
	return ok && u32.Priority == ourPriority && slices.ContainsFunc(u32.Actions, func(action netlink.Action) bool {
		mirred, ok := action.(*netlink.MirredAction)
		return ok && mirred.Ifindex == 0
	})
}

func removeOrphans() error {
	links, err := netlink.LinkList()
	for _, link := range links {
		filters, failure := netlink.FilterList(link, ingressHandle)
		if slices.ContainsFunc(filters, isOrphan) {
			failure = stopRedirecting(link)
		}
		err = errors.Join(err, failure)
	}
	return err
}
