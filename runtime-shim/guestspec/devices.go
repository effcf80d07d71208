package guestspec

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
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
	machine = map[number]string{{1, 1}: "/dev/mem", {1, 4}: "/dev/port", {10, 237}: "/dev/loop-control"}
)

const loopMajor = 7

// devices gives a privileged container the guest's devices in place of the node's. It may make the others itself.
func devices(linux *specs.Linux) (kept []specs.LinuxDevice, err error) {
	privileged := linux.Resources != nil && slices.ContainsFunc(linux.Resources.Devices, func(rule specs.LinuxDeviceCgroup) bool {
		return rule.Allow && (rule.Type == "" || rule.Type == "a")
	})
	for _, device := range linux.Devices {
		id, character := number{device.Major, device.Minor}, device.Type == "c"
		switch {
		case character && software[id] != "":
			kept = append(kept, device)
		case !privileged:
			return nil, Unsupported("the node's device "+device.Path, useAnotherClass)
		case character && machine[id] != "", device.Type == "b" && device.Major == loopMajor:
			kept = append(kept, device)
		}
	}
	return kept, nil
}
