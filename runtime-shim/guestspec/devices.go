package guestspec

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/xemem"
)

type number struct{ major, minor int64 }

// Character devices that stand for no hardware, and have the same number in every Linux.
var (
	// software holds those that mean the same to a program in the guest as on the node.
	software = map[number]string{
		{1, 3}: "/dev/null", {1, 5}: "/dev/zero", {1, 7}: "/dev/full", {1, 8}: "/dev/random", {1, 9}: "/dev/urandom",
		{1, 11}: "/dev/kmsg", {5, 0}: "/dev/tty", {10, 200}: "/dev/net/tun", {10, 229}: "/dev/fuse",
	}
	// machine holds those that only a privileged container gets, because they show the guest and not the node.
	machine = map[number]string{{10, 237}: "/dev/loop-control"}
)

// A guest starts with this many loop devices.
const loopMajor, loops = 7, 8

// devices gives a privileged container the guest's devices in place of the node's, which containerd may not even list.
// XEMEM's device becomes the guest's too, and gets a rule in linux.Resources.
func devices(linux *specs.Linux, hasXemem bool) (kept []specs.LinuxDevice, err error) {
	privileged := slices.ContainsFunc(linux.Resources.Devices, func(rule specs.LinuxDeviceCgroup) bool {
		return rule.Allow && (rule.Type == "" || rule.Type == "a")
	})
	for _, device := range linux.Devices {
		if device.Type == "c" && software[number{device.Major, device.Minor}] != "" {
			kept = append(kept, device)
		} else if hasXemem && device.Path == xemem.DevicePath {
			device.Major, device.Minor = protocol.XememMajor, protocol.XememMinor
			kept = append(kept, device)
			rule := specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &device.Major, Minor: &device.Minor, Access: "rw"}
			linux.Resources.Devices = append(slices.Clone(linux.Resources.Devices), rule)
		} else if !privileged {
			return nil, Unsupported("the node's device "+device.Path, useAnotherClass)
		}
	}
	if privileged {
		for _, own := range guestDevices() {
			if !slices.ContainsFunc(kept, func(device specs.LinuxDevice) bool { return device.Path == own.Path }) {
				kept = append(kept, own)
			}
		}
	}
	return kept, nil
}

func guestDevices() (all []specs.LinuxDevice) {
	add := func(path, kind string, id number, mode os.FileMode) {
		all = append(all, specs.LinuxDevice{Path: path, Type: kind, Major: id.major, Minor: id.minor, FileMode: &mode})
	}
	for id, path := range software {
		if path == "/dev/kmsg" {
			add(path, "c", id, 0o644)
		} else {
			add(path, "c", id, 0o666)
		}
	}
	for id, path := range machine {
		add(path, "c", id, 0o600)
	}
	for minor := range int64(loops) {
		add(fmt.Sprintf("/dev/loop%d", minor), "b", number{loopMajor, minor}, 0o600)
	}
	slices.SortFunc(all, func(a, b specs.LinuxDevice) int { return strings.Compare(a.Path, b.Path) })
	return all
}
