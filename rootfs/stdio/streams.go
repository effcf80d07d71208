// Package stdio holds the agent's ends of a process's standard streams. It buffers nothing: output
// waits in the pipe or the terminal until the shim asks, so a slow reader slows the writer.
package stdio

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNoTerminal is what a process with pipes answers to Resize.
var ErrNoTerminal = errors.New("the process has no terminal")

// Streams are three pipes, or a terminal, whose Stderr is empty.
type Streams struct {
	Stdout, Stderr *Output
	stdin          *os.File
	terminal       bool
}

// Pipes also returns the process's three ends, which the caller closes.
func Pipes() (*Streams, []*os.File, error) {
	var ours, theirs []*os.File
	for _, ourEnd := range []int{1, 0, 0} {
		var pipe [2]int
		err := unix.Pipe2(pipe[:], unix.O_CLOEXEC)
		if err == nil {
			// Only our end may be non-blocking, and it must be so before Go sees it.
			err = unix.SetNonblock(pipe[ourEnd], true)
			ours = append(ours, os.NewFile(uintptr(pipe[ourEnd]), "pipe"))
			theirs = append(theirs, os.NewFile(uintptr(pipe[1-ourEnd]), "pipe"))
		}
		if err != nil {
			for _, file := range append(ours, theirs...) {
				file.Close()
			}
			return nil, nil, err
		}
	}
	return &Streams{stdin: ours[0], Stdout: newOutput(ours[1]), Stderr: newOutput(ours[2])}, theirs, nil
}

// Terminal takes over the master side of a pseudo-terminal.
func Terminal(master int) (*Streams, error) {
	if err := unix.SetNonblock(master, true); err != nil {
		unix.Close(master)
		return nil, err
	}
	file := os.NewFile(uintptr(master), "terminal")
	return &Streams{stdin: file, Stdout: newOutput(file), Stderr: endedOutput(), terminal: true}, nil
}

// Write blocks until the process has room for all of data, exits, or closes its input.
func (s *Streams) Write(data []byte) (int, error) {
	return s.stdin.Write(data)
}

// CloseStdin leaves the output open. A terminal cannot be half closed, so there it types the
// character for the end of a file.
func (s *Streams) CloseStdin() {
	if !s.terminal {
		s.stdin.Close()
		return
	}
	// A failure means that nobody is left to read it.
	_ = control(s.stdin, func(fd int) error {
		settings, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err == nil {
			_, err = unix.Write(fd, []byte{settings.Cc[unix.VEOF]})
		}
		return err
	})
}

// Resize sets the terminal's size, of which the kernel tells the process.
func (s *Streams) Resize(rows, columns uint16) error {
	if !s.terminal {
		return ErrNoTerminal
	}
	return control(s.stdin, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
	})
}

// WindDown is for when the process has exited: children that it left cannot hold the streams for long.
func (s *Streams) WindDown() {
	// These fail only on a file that is closed already.
	_ = s.stdin.SetWriteDeadline(time.Now())
	for _, file := range s.outputFiles() {
		_ = file.SetReadDeadline(time.Now().Add(linger))
	}
}

// Drained reports whether both outputs have been read to their end.
func (s *Streams) Drained() bool {
	return s.Stdout.ended.Load() && s.Stderr.ended.Load()
}

// Close discards unread output, and releases blocked readers and writers.
func (s *Streams) Close() {
	for _, file := range append(s.outputFiles(), s.stdin) {
		file.Close()
	}
}

func (s *Streams) outputFiles() []*os.File {
	if s.terminal {
		return []*os.File{s.Stdout.file}
	}
	return []*os.File{s.Stdout.file, s.Stderr.file}
}

func control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return os.ErrClosed
	}
	return err
}
