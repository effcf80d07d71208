// Package streams opens the node's ends of a process's standard streams, as containerd names them.
package streams

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2/process"
	"github.com/containerd/containerd/v2/pkg/stdio"
	"golang.org/x/sys/unix"
)

// Set holds one process's streams.
type Set struct {
	stdio.Stdio
	// Input is nil if the process has none. It ends after CloseInput, once the client has closed it too.
	Input *os.File
	// With a terminal, Output takes everything.
	Output, Errors Output

	inputHolder *os.File
	logger      io.Closer
	released    sync.Once
}

// Open never waits for the other end of a FIFO. The context must hold containerd's namespace.
func Open(ctx context.Context, id string, names stdio.Stdio) (*Set, error) {
	s := &Set{Stdio: names}
	if err := errors.Join(s.openInput(), s.openOutputs(ctx, id)); err != nil {
		s.Release()
		return nil, fmt.Errorf("cannot open the container's streams: %w", err)
	}
	return s, nil
}

func (s *Set) openInput() (err error) {
	if s.Stdin == "" {
		return nil
	}
	if s.Input, err = os.OpenFile(s.Stdin, os.O_RDONLY|unix.O_NONBLOCK, 0); err != nil {
		return err
	}
	// This writer keeps the input from ending when a client detaches, or containerd restarts.
	s.inputHolder, err = os.OpenFile(s.Stdin, os.O_WRONLY|unix.O_NONBLOCK, 0)
	return err
}

func (s *Set) openOutputs(ctx context.Context, id string) error {
	if filepath.IsAbs(s.Stdout) || s.Stdout == "" {
		if s.Terminal {
			// A client may name a FIFO for errors that it has not made.
			return s.Output.open(s.Stdout, 0)
		}
		return errors.Join(s.Output.open(s.Stdout, 0), s.Errors.open(s.Stderr, 0))
	}
	uri, err := url.Parse(s.Stdout)
	if err != nil {
		return err
	}
	switch uri.Scheme {
	case "file":
		if err := os.MkdirAll(filepath.Dir(uri.Path), 0o755); err != nil {
			return err
		}
		return errors.Join(s.Output.open(uri.Path, os.O_CREATE), s.Errors.open(uri.Path, os.O_CREATE))
	case "binary", "binary-v2":
		logger, err := process.NewBinaryIO(ctx, id, uri)
		if err != nil {
			return err
		}
		// containerd gives out the logger's pipes only as the streams of a command.
		var ends exec.Cmd
		logger.Set(&ends)
		s.logger, s.Output.file, s.Errors.file = logger, ends.Stdout.(*os.File), ends.Stderr.(*os.File)
		// Without our copies of its ends, a logger that dies cannot block the program.
		return logger.(interface{ CloseAfterStart() error }).CloseAfterStart()
	}
	return fmt.Errorf("the log URI %q has an unknown scheme: use binary://, file:// or the path of a FIFO", s.Stdout)
}

// CloseInput lets the input end.
func (s *Set) CloseInput() { s.inputHolder.Close() }

// Close shows the readers the end of the output.
func (s *Set) Close() {
	for _, file := range []*os.File{s.Input, s.inputHolder, s.Output.file, s.Errors.file} {
		file.Close()
	}
}

// Release also waits for the logger to finish.
func (s *Set) Release() {
	s.Close()
	if s.logger != nil {
		// It always complains of the pipes that are closed already.
		s.released.Do(func() { _ = s.logger.Close() })
	}
}
