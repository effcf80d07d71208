package pool

import (
	"errors"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
)

// ioctl goes through the file's reference count, so a concurrent Close cannot redirect it.
func ioctl[T any](file *os.File, request uintptr, argument *T) (int, error) {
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

// address pins a slice, so that its address can travel as a number.
func address[T any](pins *runtime.Pinner, items []T) uint64 {
	if len(items) == 0 {
		return 0
	}
	pins.Pin(&items[0])
	return uint64(uintptr(unsafe.Pointer(&items[0])))
}

// list repeats a list call until its buffer, first of the given capacity, holds every entry.
func list[T any](file *os.File, request uintptr, id uint64, capacity uint32) ([]T, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	for {
		entries := make([]T, capacity)
		call := abi.List{ID: id, Entries: address(&pins, entries), Capacity: capacity}
		if _, err := ioctl(file, request, &call); err != nil {
			return nil, err
		}
		if call.Count <= capacity {
			return entries[:call.Count], nil
		}
		capacity = call.Count
	}
}

// refusal is a failure that the module has explained.
type refusal struct {
	text  string
	cause error
}

func (r refusal) Error() string { return r.text }

func (r refusal) Is(target error) bool {
	return target == ErrBusy && errors.Is(r.cause, unix.EBUSY)
}

func explained(action string, cause error, explanation []byte) error {
	text := unix.ByteSliceToString(explanation)
	if text == "" {
		text = cause.Error()
	}
	return refusal{text: "cannot " + action + ": " + text, cause: cause}
}
