// Package handoff gives each proxy that the shim has started its descriptor into the enclave.
//
// Any process in the container can reach the socket, so a peer is known only by the process id
// that Linux reports for it. Each started process is served once.
package handoff

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/containerd/log"
	"golang.org/x/sys/unix"
)

const acceptRetryPause = 50 * time.Millisecond

// Server listens for the proxies of one container.
type Server struct {
	listener *net.UnixListener

	mu       sync.Mutex
	started  *sync.Cond   // Signalled when starting falls.
	starting int          // Processes whose ids are not known yet. Guarded by mu.
	admitted map[int]bool // Guarded by mu.
}

// Listen creates the socket. Connections queue until Serve.
func Listen(path string) (*Server, error) {
	// A bundle's path is too long for a socket address.
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	short := fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), filepath.Base(path))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: short})
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", path, err)
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s := &Server{listener: listener, admitted: map[int]bool{}}
	s.started = sync.NewCond(&s.mu)
	return s, nil
}

// Admit runs start and admits the process that it names. A process that connects before its id is
// known is kept waiting.
func (s *Server) Admit(start func() (pid int, err error)) error {
	s.mu.Lock()
	s.starting++
	s.mu.Unlock()

	pid, err := start()

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.admitted[pid] = true
	}
	s.starting--
	s.started.Broadcast()
	return err
}

// Forget withdraws the admission of a process that has ended, since its id will be used again.
func (s *Server) Forget(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.admitted, pid)
}

// Serve hands out the descriptors that newProcess makes, until Close. It serves one peer at a time,
// so that a flood of connections costs the shim nothing.
func (s *Server) Serve(newProcess func() (int, error)) {
	for {
		peer, err := s.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			log.L.WithError(err).Warn("cannot accept a proxy")
			time.Sleep(acceptRetryPause)
			continue
		}
		if err := errors.Join(s.answer(peer, newProcess), peer.Close()); err != nil {
			log.L.WithError(err).Error("cannot give a proxy its descriptor")
		}
	}
}

// Close stops listening.
func (s *Server) Close() error { return s.listener.Close() }

func (s *Server) answer(peer *net.UnixConn, newProcess func() (int, error)) error {
	pid, err := processOf(peer)
	if err != nil || !s.redeem(pid) {
		return err
	}
	fd, err := newProcess()
	if err != nil {
		return err
	}
	_, _, err = peer.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil)
	return errors.Join(err, unix.Close(fd))
}

func (s *Server) redeem(pid int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.admitted[pid] && s.starting > 0 {
		s.started.Wait()
	}
	defer delete(s.admitted, pid)
	return s.admitted[pid]
}

func processOf(peer *net.UnixConn) (int, error) {
	raw, err := peer.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(credentials.Pid), nil
}
