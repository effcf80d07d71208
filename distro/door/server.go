package door

import (
	"crypto/subtle"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os/exec"
	"sync"
	"time"
)

// greetingTimeout bounds how long a peer without the token holds a connection.
const greetingTimeout = time.Minute

// Serve runs the commands of clients that know the token, until the listener fails.
func Serve(listener net.Listener, token []byte) error {
	if len(token) == 0 {
		return errors.New("the door's token is empty, and would let anyone in")
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if knowsToken(conn, token) {
				serveCommand(conn)
			}
		}()
	}
}

func knowsToken(conn net.Conn, token []byte) bool {
	offered := make([]byte, len(token))
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout))
	_, err := io.ReadFull(conn, offered)
	_ = conn.SetReadDeadline(time.Time{})
	return err == nil && subtle.ConstantTimeCompare(offered, token) == 1
}

func serveCommand(conn net.Conn) {
	decoder, client := gob.NewDecoder(conn), newSender(conn)
	var request Request
	if decoder.Decode(&request) != nil || len(request.Args) == 0 {
		return
	}
	child, err := startProcess(request)
	if err != nil {
		_ = client.send(output{Stderr: fmt.Appendf(nil, "skerry dev: on the node: %v\n", err)})
		_ = client.send(output{Exited: true, ExitCode: startFailureCode(err)})
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	defer child.close()

	// Closing with input unread would reset the connection and lose output, so
	// this function ends only when the client has hung up.
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { report(child, client) })
	obey(decoder, child, client)
	child.hangUp()
}

// startFailureCode follows the shell's convention.
func startFailureCode(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// report sends the command's output, and then its exit code.
func report(child *process, client *sender) {
	var streams sync.WaitGroup
	streams.Go(func() {
		pump(child.stdout, func(chunk []byte) error { return client.send(output{Stdout: chunk}) })
	})
	if child.stderr != nil {
		streams.Go(func() {
			pump(child.stderr, func(chunk []byte) error { return client.send(output{Stderr: chunk}) })
		})
	}
	code := child.wait()
	streams.Wait()
	_ = client.send(output{Exited: true, ExitCode: code})
}

// obey applies the client's messages until it hangs up.
func obey(decoder *gob.Decoder, child *process, client *sender) {
	stdin := make(chan input, stdinWindow+1)
	defer close(stdin)
	go func() {
		for message := range stdin {
			if message.CloseStdin {
				child.closeStdin()
			} else if _, err := child.stdin.Write(message.Stdin); err == nil {
				_ = client.send(output{StdinTaken: true})
			}
		}
	}()
	for {
		var message input
		switch err := decoder.Decode(&message); {
		case err != nil:
			return
		case message.Signal != 0:
			_ = child.command.Process.Signal(message.Signal)
		case message.Resize != nil:
			child.resize(*message.Resize)
		default:
			stdin <- message
		}
	}
}
