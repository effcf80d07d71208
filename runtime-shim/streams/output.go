package streams

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A wait for a reader looks up at these intervals: Flush begins with the short one.
const (
	stallInterval = 250 * time.Millisecond
	flushInterval = 2 * time.Millisecond
)

// Output leads to the reader of one stream. Without a file it discards what it gets.
type Output struct{ file *os.File }

// open makes us a reader of a FIFO too. What we write then waits there while containerd is away.
func (o *Output) open(path string, flags int) (err error) {
	if path != "" {
		o.file, err = os.OpenFile(path, os.O_RDWR|os.O_APPEND|flags, 0o644)
	}
	return err
}

// Write waits for a slow reader until the context ends. A reader with room gets the data even then.
func (o *Output) Write(ctx context.Context, data []byte) error {
	for o.file != nil && len(data) > 0 {
		// A regular file takes no deadline, and needs none.
		_ = o.file.SetWriteDeadline(time.Now().Add(stallInterval))
		written, err := o.file.Write(data)
		if !errors.Is(err, os.ErrDeadlineExceeded) || ctx.Err() != nil {
			return err
		}
		data = data[written:]
	}
	return nil
}

// Flush waits until the reader has taken everything, or the context ends. Linux drops what a FIFO holds
// when its last user closes it.
func (o *Output) Flush(ctx context.Context) {
	for pause := flushInterval; o.unread() && ctx.Err() == nil; pause = min(2*pause, stallInterval) {
		time.Sleep(pause)
	}
}

func (o *Output) unread() (unread bool) {
	if stat, err := o.file.Stat(); err != nil || stat.Mode().Type() != os.ModeNamedPipe {
		return false
	}
	raw, err := o.file.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		// POLLERR shows a pipe whose reader is gone for good.
		state := []unix.PollFd{{Fd: int32(fd)}}
		_, _ = unix.Poll(state, 0)
		count, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
		unread = count > 0 && state[0].Revents&unix.POLLERR == 0
	}) == nil && unread
}
