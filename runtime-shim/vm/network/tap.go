package network

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/vm/readonly"
)

// Tap is the back ends' end of one interface of the guest.
type Tap struct {
	File *os.File
	MAC  net.HardwareAddr
	MTU  int
}

// openTap makes a tap that lasts as long as its descriptor.
func openTap() (*os.File, error) {
	fd, err := readonly.Open("/dev/net/tun", unix.O_RDWR)
	if err != nil {
		return nil, fmt.Errorf("cannot open /dev/net/tun (%w): the node's kernel needs CONFIG_TUN", err)
	}
	request, err := unix.NewIfreq("skerry%d")
	if err == nil {
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make a tap: %w", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), request.Name()), nil
}

// raiseQuietly turns IPv6 off first. Else the tap would announce itself and look for routers, and
// each of those packets would interrupt the guest.
func raiseQuietly(tap netlink.Link, mtu int) error {
	err := os.WriteFile("/proc/sys/net/ipv6/conf/"+tap.Attrs().Name+"/disable_ipv6", []byte("1"), 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := netlink.LinkSetMTU(tap, mtu); err != nil {
		return err
	}
	return netlink.LinkSetUp(tap)
}
