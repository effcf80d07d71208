// Package namespace runs code in another mount or network namespace than the rest of the program.
package namespace

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Kind is a kind of namespace.
type Kind struct {
	name string
	flag int
}

// The kinds that a VM has of its own.
var (
	Mount   = Kind{"mnt", unix.CLONE_NEWNS}
	Network = Kind{"net", unix.CLONE_NEWNET}
)

// Namespace keeps a namespace alive until it is closed.
type Namespace struct {
	*os.File
	kind Kind
}

// New makes a namespace.
func New(kind Kind) (n *Namespace, err error) {
	err = onSpareThread(func() error {
		if err := unix.Unshare(kind.flag); err != nil {
			return fmt.Errorf("cannot make a %s namespace: %w", kind.name, err)
		}
		n, err = Open(kind, "/proc/thread-self/ns/"+kind.name)
		return err
	})
	return n, err
}

// ErrWrongKind marks a file that is no namespace of the kind that was asked for.
var ErrWrongKind = errors.New("not a namespace of that kind")

// Open opens a namespace by its file.
func Open(kind Kind, path string) (*Namespace, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot open a %s namespace: %w", kind.name, err)
	}
	if flag, err := unix.IoctlRetInt(int(file.Fd()), unix.NS_GET_NSTYPE); err != nil || flag != kind.flag {
		return nil, errors.Join(fmt.Errorf("cannot open %s as a %s namespace: %w", path, kind.name, ErrWrongKind), file.Close())
	}
	return &Namespace{file, kind}, nil
}

// IsOurs tells whether the rest of the program runs in the namespace.
func (n *Namespace) IsOurs() (bool, error) {
	ours, err := os.Stat("/proc/self/ns/" + n.kind.name)
	if err != nil {
		return false, err
	}
	this, err := n.Stat()
	return err == nil && os.SameFile(ours, this), err
}

// Do runs work in the namespace, on a thread that lasts as long as work does. Goroutines that work
// starts are outside it. In a mount namespace the working directory is the root.
func (n *Namespace) Do(work func() error) error {
	return onSpareThread(func() error {
		if err := n.enter(); err != nil {
			return fmt.Errorf("cannot enter the VM's %s namespace: %w", n.kind.name, err)
		}
		return work()
	})
}

func (n *Namespace) enter() error {
	// A thread cannot change its mount namespace while it shares its root with others.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	raw, err := n.SyscallConn()
	if err != nil {
		return err
	}
	var refusal error
	err = raw.Control(func(fd uintptr) { refusal = unix.Setns(int(fd), n.kind.flag) })
	return errors.Join(err, refusal)
}

// onSpareThread leaves its thread locked, so that Go discards it afterwards.
func onSpareThread(work func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- work()
			return
		}
		// Go cannot discard the main thread, and /proc/self describes it. Occupy it, and take another.
		defer runtime.UnlockOSThread()
		result <- onSpareThread(work)
	}()
	return <-result
}
