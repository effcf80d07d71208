package pool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/ioctl"
)

type device struct{ *os.File }

// Open opens the module's device, and checks that the module speaks our ABI.
func Open(path string) (Pool, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENXIO):
		return nil, fmt.Errorf("the module skerry.ko is not loaded (there is no %s): run `insmod %s` and `skerry pool reserve` on the node", path, ModulePath)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("cannot open %s: %w: run as root on the node", path, err)
	case err != nil:
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	file := os.NewFile(uintptr(fd), path)
	var version uint64
	if _, err = ioctl.Call(file, abi.IoctlVersion, &version); err != nil {
		err = fmt.Errorf("%s is not the device of skerry.ko (%w): remove it and run `insmod %s`", path, err, ModulePath)
	} else {
		err = CheckVersion("the loaded module skerry.ko", version)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return device{file}, nil
}

// CheckVersion refuses a part that was built for another ABI.
func CheckVersion(part string, version uint64) error {
	if version == abi.ABIVersion {
		return nil
	}
	return fmt.Errorf("%s has ABI version %d, but this program needs version %d: install the module, the co-kernel and the runtime from one Skerry release, and reload the module",
		part, version, abi.ABIVersion)
}

func (d device) Reserve(r Reservation) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	call := abi.Reserve{CPUs: ioctl.Address(&pins, r.CPUs), CoreCount: r.Cores, BlockCount: r.Blocks}
	if len(r.CPUs) > 0 {
		call.CoreCount = uint32(len(r.CPUs))
	}
	if _, err := ioctl.Call(d.File, abi.IoctlReserve, &call); err != nil {
		return explained("reserve the pool", err, call.Error[:])
	}
	return nil
}

func (d device) State() (s State, err error) {
	const usualCount = 64
	// Listing the cores rearms Wait. It comes first, so that no later change is missed.
	if s.Cores, err = ioctl.List[abi.CoreInfo](d.File, abi.IoctlListCores, 0, usualCount); err != nil {
		return State{}, fmt.Errorf("cannot list the pool's cores: %w", err)
	}
	if s.Blocks, err = ioctl.List[abi.BlockInfo](d.File, abi.IoctlListBlocks, 0, usualCount); err != nil {
		return State{}, fmt.Errorf("cannot list the pool's memory: %w", err)
	}
	if s.Enclaves, err = ioctl.List[abi.EnclaveInfo](d.File, abi.IoctlListEnclaves, 0, usualCount); err != nil {
		return State{}, fmt.Errorf("cannot list the enclaves: %w", err)
	}
	return s, nil
}

func (d device) Wait(ctx context.Context) error {
	// Closing the pipe's writing end wakes poll when the context is done.
	cancelled, cancel, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _, _ = cancelled.Close(), cancel.Close() }()
	defer context.AfterFunc(ctx, func() { _ = cancel.Close() })()

	watched := []unix.PollFd{{Fd: int32(d.Fd()), Events: unix.POLLIN}, {Fd: int32(cancelled.Fd())}}
	for {
		if _, err := unix.Poll(watched, -1); err == nil {
			return ctx.Err()
		} else if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("cannot watch the pool: %w", err)
		}
	}
}

func (d device) Log(enclave uint64) ([]byte, error) {
	return ioctl.List[byte](d.File, abi.IoctlListLog, enclave, abi.LogSize)
}

func (d device) Calls(enclave uint64) ([]uint64, error) {
	return ioctl.List[uint64](d.File, abi.IoctlListCalls, enclave, abi.CountedCalls)
}

func (d device) Create(r Request) (Enclave, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	call := abi.Create{
		CPUs: ioctl.Address(&pins, r.CPUs), CoreCount: uint32(len(r.CPUs)),
		Nodes: ioctl.Address(&pins, r.Nodes), BlockCount: uint32(len(r.Nodes)),
		Filter: ioctl.Address(&pins, r.Filter), FilterLength: uint32(len(r.Filter)),
		Image: ioctl.Address(&pins, r.Image), ImageSize: uint64(len(r.Image)),
		Flags: r.Flags(),
	}
	copy(call.Name[:abi.NameSize-1], r.Name)
	fd, err := ioctl.Call(d.File, abi.IoctlCreate, &call)
	if err != nil {
		return nil, explained("create the enclave", err, call.Error[:])
	}
	return enclave{os.NewFile(uintptr(fd), "enclave")}, nil
}

type enclave struct{ *os.File }

func (e enclave) Info() (info abi.EnclaveInfo, err error) {
	_, err = ioctl.Call(e.File, abi.IoctlEnclaveInfo, &info)
	return info, err
}

func (e enclave) NewProcess() (int, error) {
	return ioctl.Call(e.File, abi.IoctlNewProcess, new(uint64))
}

func (e enclave) OpenGuest() (*os.File, error) {
	fd, err := ioctl.Call(e.File, abi.IoctlOpenGuest, new(uint64))
	if err != nil {
		return nil, fmt.Errorf("cannot open the enclave's guest: %w", err)
	}
	return os.NewFile(uintptr(fd), "guest"), nil
}
