package cgroup

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const memoryEvents = "memory.events"

// OOMKills counts the group's processes that were killed for memory, whoever's limit was met.
// The kernel counts a victim before it dies. A group that is gone has none.
func (g Group) OOMKills() uint64 {
	var r reader
	return r.table(string(g), memoryEvents)["oom_kill"]
}

// WatchMemory calls changed once, and then whenever OOMKills may have grown, until the result is closed.
func (g Group) WatchMemory(changed func()) (io.Closer, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("inotify: %w", err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	// Without the memory controller there is no such file, and nothing to tell.
	path := filepath.Join(string(g), memoryEvents)
	if _, err := unix.InotifyAddWatch(fd, path, unix.IN_MODIFY); err != nil && !errors.Is(err, unix.ENOENT) {
		events.Close()
		return nil, fmt.Errorf("cannot watch %s: %w", path, err)
	}
	go func() {
		buffer := make([]byte, 16*unix.SizeofInotifyEvent)
		for {
			changed()
			if _, err := events.Read(buffer); err != nil {
				return
			}
		}
	}()
	return events, nil
}
