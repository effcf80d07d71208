package vmtask

import (
	"fmt"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// shares gives the containers of a pod one path for each volume. By two paths the guest would see two
// files, and their locks, mappings and sockets would not meet.
type shares struct {
	machine machine

	mu    sync.Mutex
	byKey map[shareKey]*share // Guarded by mu.
	named int                 // No name is used twice, since the guest may remember it. Guarded by mu.
}

// shareKey tells a source from one that has replaced it at the same path.
type shareKey struct {
	source        string
	device, inode uint64
	readOnly      bool
}

type share struct {
	key             shareKey
	name, guestPath string
	users           int
}

func (s *shares) take(source string, readOnly bool) (*share, error) {
	var stat unix.Stat_t
	if err := unix.Stat(source, &stat); err != nil {
		return nil, fmt.Errorf("cannot give the guest %s: %w", source, err)
	}
	key := shareKey{source, stat.Dev, stat.Ino, false}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A reader joins a writer's share, and the guest's bind mount keeps it from writing.
	key.readOnly = readOnly && s.byKey[key] == nil
	if s.byKey[key] == nil {
		s.named++
		name := strconv.Itoa(s.named)
		guestPath, err := s.machine.Share(name, source, readOnly)
		if err != nil {
			return nil, err
		}
		s.byKey[key] = &share{key: key, name: name, guestPath: guestPath}
	}
	s.byKey[key].users++
	return s.byKey[key], nil
}

func (s *shares) drop(taken *share) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if taken.users--; taken.users > 0 {
		return nil
	}
	delete(s.byKey, taken.key)
	return s.machine.Unshare(taken.name)
}
