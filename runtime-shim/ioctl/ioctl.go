// Package ioctl calls the devices of Skerry's modules.
package ioctl

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
)

// Call goes through the file's reference count, so a concurrent Close cannot redirect it.
func Call[T any](file *os.File, request uintptr, argument *T) (int, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	var result uintptr
	errno := unix.EINTR
	err = raw.Control(func(fd uintptr) {
		for errno == unix.EINTR {
			result, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(argument)))
		}
	})
	if err == nil && errno != 0 {
		err = errno
	}
	return int(result), err
}

// Address pins a slice, so that its address can travel as a number.
func Address[T any](pins *runtime.Pinner, items []T) uint64 {
	if len(items) == 0 {
		return 0
	}
	pins.Pin(&items[0])
	return uint64(uintptr(unsafe.Pointer(&items[0])))
}

// List repeats a list call until its buffer, first of the given capacity, holds every entry.
func List[T any](file *os.File, request uintptr, id uint64, capacity uint32) ([]T, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	for {
		entries := make([]T, capacity)
		call := abi.List{ID: id, Entries: Address(&pins, entries), Capacity: capacity}
		if _, err := Call(file, request, &call); err != nil {
			return nil, err
		}
		if call.Count <= capacity {
			return entries[:call.Count], nil
		}
		capacity = call.Count
	}
}
