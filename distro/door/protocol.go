// Package door runs commands on a development node for "skerry dev".
//
// A connection carries one command. The client sends the node's token, then a
// gob-encoded Request, then input messages. The server sends output messages,
// the last of which holds the exit code.
package door

import (
	"encoding/gob"
	"io"
	"sync"
	"syscall"
)

// Port is the TCP port of the door.
const Port = 7022

// A client keeps at most stdinWindow unacknowledged chunks in flight. The server
// can therefore always read on, and a signal never queues behind unread input.
const (
	chunkSize   = 256 << 10
	stdinWindow = 4
)

// Request names the command to run.
type Request struct {
	Args []string
	// Terminal asks for a pseudo-terminal of this size in place of pipes.
	Terminal *WindowSize
	// Term is the value of TERM on that terminal.
	Term string
}

// WindowSize is the size of a terminal in characters.
type WindowSize struct{ Rows, Columns uint16 }

type input struct {
	Stdin      []byte
	CloseStdin bool
	Signal     syscall.Signal
	Resize     *WindowSize
}

type output struct {
	Stdout, Stderr []byte
	StdinTaken     bool
	Exited         bool
	ExitCode       int
}

// sender lets several goroutines write messages to one connection.
type sender struct {
	mu      sync.Mutex
	encoder *gob.Encoder
}

func newSender(w io.Writer) *sender { return &sender{encoder: gob.NewEncoder(w)} }

func (s *sender) send(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.encoder.Encode(message)
}

// pump hands what r yields to deliver, until either fails.
func pump(r io.Reader, deliver func([]byte) error) {
	buffer := make([]byte, chunkSize)
	for {
		n, err := r.Read(buffer)
		if n > 0 && deliver(buffer[:n]) != nil || err != nil {
			return
		}
	}
}
