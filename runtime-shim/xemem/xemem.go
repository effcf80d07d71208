// Package xemem talks to xemem.ko, the node's name server for shared memory.
package xemem

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/ioctl"
)

// Where a node keeps XEMEM's parts.
const (
	DevicePath  = "/dev/xpmem"
	ModulePath  = "/usr/lib/skerry/xemem.ko"
	LibraryPath = "/usr/lib/skerry/libxpmem.so.0"
)

const (
	// Resource is what a pod's container asks for in its limits.
	Resource = "skerry.io/xemem"
	// CDIDevice brings the device, the library and the hook that admits the container.
	CDIDevice = Resource + "=all"
	// GroupKey names a group: as a label on a pod, and as an annotation on any other container.
	GroupKey = "skerry.io/xemem-group"
)

// Device is an open /dev/xpmem, as an operator uses it.
type Device interface {
	// Admit puts the cgroup of a process in a group. Listings then call it by the container's id.
	Admit(pid int, container, group string) error
	State() (State, error)
	Close() error
}

// State is all that the node shares. Its lists are read in turn, so they can disagree.
type State struct {
	Segments    []abi.XememSegment
	Attachments []abi.XememAttachment
	Pins        []abi.XememPins
}

type device struct{ *os.File }

// Open opens the module's device.
func Open(path string) (Device, error) { return open(path) }

// Join gives the guest of an enclave its bridge, unless it has it. All its processes then count as the process pid.
func Join(path string, pid int, enclave uint64) error {
	d, err := open(path)
	if err != nil {
		return err
	}
	defer d.Close()
	_, err = ioctl.Call(d.File, abi.XememIoctlJoin, &abi.XememJoin{Pid: uint64(pid), Enclave: enclave})
	return d.explain("give the guest XEMEM", err)
}

func open(path string) (device, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENXIO):
		return device{}, fmt.Errorf("the module xemem.ko is not loaded (there is no %s): load %s on the node, after skerry.ko", path, ModulePath)
	case err != nil:
		return device{}, fmt.Errorf("cannot open %s: %w", path, err)
	}
	return device{os.NewFile(uintptr(fd), path)}, nil
}

func (d device) Admit(pid int, container, group string) error {
	call := abi.XememAdmit{Pid: uint64(pid)}
	// Cut short, it could be another group's name.
	if len(group) >= len(call.Group) {
		return fmt.Errorf("the group %q is longer than %d bytes: use shorter names", group, len(call.Group)-1)
	}
	copy(call.Group[:], group)
	copy(call.Container[:len(call.Container)-1], container)
	_, err := ioctl.Call(d.File, abi.XememIoctlAdmit, &call)
	return d.explain("admit the container to "+group, err)
}

func (d device) State() (s State, err error) {
	const usualCount = 64
	if s.Segments, err = ioctl.List[abi.XememSegment](d.File, abi.XememIoctlListSegments, 0, usualCount); err != nil {
		return State{}, d.explain("list the segments", err)
	}
	if s.Attachments, err = ioctl.List[abi.XememAttachment](d.File, abi.XememIoctlListAttachments, 0, usualCount); err != nil {
		return State{}, d.explain("list the attachments", err)
	}
	if s.Pins, err = ioctl.List[abi.XememPins](d.File, abi.XememIoctlListPins, 0, usualCount); err != nil {
		return State{}, d.explain("list the pins", err)
	}
	return s, nil
}

func (d device) explain(action string, err error) error {
	var fix string
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		fix = ": run as root on the node"
	case errors.Is(err, unix.EOPNOTSUPP):
		fix = ": give the container a cgroup of its own, with version 2 of cgroups"
	case errors.Is(err, unix.ERANGE):
		fix = ": this CPU's physical addresses are too narrow, so use the kitten class or another node"
	case errors.Is(err, unix.ENOTTY):
		fix = fmt.Sprintf(": %s must be the device of %s, from this Skerry release", d.Name(), ModulePath)
	}
	return fmt.Errorf("cannot %s: %w%s", action, err, fix)
}
