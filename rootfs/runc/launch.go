package runc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/reaper"
	"skerry.io/skerry/rootfs/stdio"
)

// Process is one that runc has left running in a container. Its owner closes the streams.
type Process struct {
	*reaper.Process
	*stdio.Streams
}

func (r *Runc) launch(terminal bool, id string, args ...string) (*Process, error) {
	run := r.runWithPipes
	if terminal {
		run = r.runWithTerminal
	}
	var p Process
	err := r.withScratch(func(dir string) (err error) {
		pidFile := filepath.Join(dir, "pid")
		p.Process, err = r.Reaper.Adopt(func() (pid int, err error) {
			if p.Streams, err = run(id, append(args, "--pid-file", pidFile)); err != nil {
				return 0, err
			}
			digits, err := os.ReadFile(pidFile)
			if err != nil {
				return 0, err
			}
			return strconv.Atoi(string(digits))
		})
		return err
	})
	if err != nil {
		if p.Streams != nil {
			p.Close()
		}
		return nil, err
	}
	go func() {
		<-p.Done()
		p.WindDown()
	}()
	return &p, nil
}

func (r *Runc) runWithPipes(id string, args []string) (*stdio.Streams, error) {
	streams, theirs, err := stdio.Pipes()
	if err != nil {
		return nil, err
	}
	for _, end := range theirs {
		defer end.Close()
	}
	return streams, r.run(theirs, append(args, id)...)
}

func (r *Runc) runWithTerminal(id string, args []string) (streams *stdio.Streams, err error) {
	err = r.withScratch(func(dir string) error {
		address := &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, "console")}
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		if err := r.run(nil, append(args, "--console-socket", address.Name, id)...); err != nil {
			return err
		}
		master, err := receiveFile(listener)
		if err != nil {
			return fmt.Errorf("cannot get the terminal from runc: %w", err)
		}
		streams, err = stdio.Terminal(master)
		return err
	})
	return streams, err
}

// receiveFile takes the descriptor that a runc which has succeeded has already sent.
func receiveFile(listener *net.UnixListener) (int, error) {
	if err := listener.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return 0, err
	}
	conn, err := listener.AcceptUnix()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := conn.ReadMsgUnix(make([]byte, unix.PathMax), control)
	if err != nil {
		return 0, err
	}
	if messages, err := unix.ParseSocketControlMessage(control[:length]); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.New("its message holds no descriptor")
}
