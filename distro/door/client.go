package door

import (
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"syscall"
)

// Session is the client's side of one running command.
type Session struct {
	conn net.Conn
	*sender
}

// Start runs a command over conn, which the session then owns.
func Start(conn net.Conn, token []byte, request Request) (*Session, error) {
	session := &Session{conn: conn, sender: newSender(conn)}
	_, err := conn.Write(token)
	if err == nil {
		err = session.send(request)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("sending the command to the node: %w", err)
	}
	return session, nil
}

// Signal sends a signal to the command. It does nothing once the command has ended.
func (s *Session) Signal(signal syscall.Signal) { _ = s.send(input{Signal: signal}) }

// Resize changes the size of the command's terminal, if it has one.
func (s *Session) Resize(size WindowSize) { _ = s.send(input{Resize: &size}) }

// Wait connects the command's streams and returns its exit code, which is
// 128 plus the signal's number if a signal ended it.
func (s *Session) Wait(stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	defer s.conn.Close()
	inFlight := make(chan struct{}, stdinWindow)
	ended := make(chan struct{})
	defer close(ended)
	go s.feed(stdin, inFlight, ended)

	decoder := gob.NewDecoder(s.conn)
	for {
		var message output
		err := decoder.Decode(&message)
		switch {
		case err != nil:
			return 0, fmt.Errorf("lost the connection to the node: %w", err)
		case message.Exited:
			return message.ExitCode, nil
		case message.StdinTaken:
			<-inFlight
		case message.Stdout != nil:
			_, err = stdout.Write(message.Stdout)
		default:
			_, err = stderr.Write(message.Stderr)
		}
		if err != nil {
			return 0, err
		}
	}
}

func (s *Session) feed(stdin io.Reader, inFlight chan<- struct{}, ended <-chan struct{}) {
	pump(stdin, func(chunk []byte) error {
		select {
		case inFlight <- struct{}{}:
			return s.send(input{Stdin: chunk})
		case <-ended:
			return net.ErrClosed
		}
	})
	_ = s.send(input{CloseStdin: true})
}
