package stdio

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
)

const (
	// linger is how long after a process's exit a reader still waits for what its children write.
	linger = 2 * time.Second
	// maxLeftover is the most that a process can have left unread: the size of the largest pipe.
	maxLeftover = 1 << 20
)

// Output is a process's stdout or stderr.
type Output struct {
	file  *os.File
	ended atomic.Bool

	mu       sync.Mutex // guards the rest
	buffer   []byte
	leftover int // bytes read since the lingering ended
}

func newOutput(file *os.File) *Output {
	return &Output{file: file}
}

func endedOutput() *Output {
	o := &Output{}
	o.ended.Store(true)
	return o
}

// Next waits for output, and returns at most limit bytes, which must be positive. It returns
// nothing at the end of the stream.
func (o *Output) Next(limit int) ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended.Load() {
		return nil, nil
	}
	if limit = min(limit, protocol.MaxRead); len(o.buffer) < limit {
		o.buffer = make([]byte, limit)
	}
	n, err := o.file.Read(o.buffer[:limit])
	if errors.Is(err, os.ErrDeadlineExceeded) {
		n, err = o.readLeftover(o.buffer[:limit])
	}
	if n > 0 {
		return bytes.Clone(o.buffer[:n]), nil
	}
	o.ended.Store(true)
	// EIO is a terminal's word for the end.
	for _, end := range []error{io.EOF, unix.EIO, unix.EAGAIN, os.ErrClosed} {
		if errors.Is(err, end) {
			return nil, nil
		}
	}
	return nil, err
}

// readLeftover does not wait, and does not let a child that goes on writing prolong the stream for ever.
func (o *Output) readLeftover(buffer []byte) (n int, err error) {
	if o.leftover >= maxLeftover {
		return 0, io.EOF
	}
	err = control(o.file, func(fd int) (err error) {
		n, err = unix.Read(fd, buffer)
		return err
	})
	o.leftover += max(n, 0)
	return n, err
}
