package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/verity"
)

// attachLoop returns a read-only loop device, which lasts as long as anything has it open.
func attachLoop(path string) (*os.File, error) {
	image, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, fmt.Errorf("there is no free loop device: %w", err)
	}
	loop, err := os.Open(fmt.Sprintf("/dev/loop%d", number))
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Size: verity.BlockSize}
	config.Info.Flags = unix.LO_FLAGS_READ_ONLY | unix.LO_FLAGS_AUTOCLEAR
	if err := unix.IoctlLoopConfigure(int(loop.Fd()), &config); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot attach %s: %w", loop.Name(), err), loop.Close())
	}
	return loop, nil
}

// mapperRequest has room for a table of one target.
type mapperRequest struct {
	unix.DmIoctl
	target     unix.DmTargetSpec
	parameters [512]byte
}

// withVerity calls use with a device that shows only the right blocks of another. It goes once nothing has it open.
func withVerity(source string, root verity.Root, use func(device string) error) (err error) {
	control, err := os.Open("/dev/mapper/control")
	if err != nil {
		return err
	}
	defer control.Close()
	send := func(command uintptr, r *mapperRequest) error {
		r.Version = [3]uint32{unix.DM_VERSION_MAJOR}
		r.Data_start, r.Data_size = uint32(unsafe.Offsetof(r.target)), uint32(unsafe.Sizeof(*r))
		// The source is busy for as long as this name is taken.
		copy(r.Name[:], filepath.Base(source))
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, control.Fd(), command, uintptr(unsafe.Pointer(r))); errno != 0 {
			return fmt.Errorf("the device mapper has refused the request %#x: %w", command, errno)
		}
		return nil
	}

	var created, table mapperRequest
	if err := send(unix.DM_DEV_CREATE, &created); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, send(unix.DM_DEV_REMOVE, &mapperRequest{DmIoctl: unix.DmIoctl{Flags: unix.DM_DEFERRED_REMOVE}}))
	}()
	table.Flags, table.Target_count, table.target.Length = unix.DM_READONLY_FLAG, 1, root.Sectors()
	copy(table.target.Target_type[:], "verity")
	copy(table.parameters[:], root.Parameters(source))
	if err := send(unix.DM_TABLE_LOAD, &table); err != nil {
		return err
	}
	// Without a flag, this resumes the device.
	if err := send(unix.DM_DEV_SUSPEND, &mapperRequest{}); err != nil {
		return err
	}
	return use(fmt.Sprintf("/dev/dm-%d", unix.Minor(created.Dev)))
}
