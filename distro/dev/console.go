package dev

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// detachKey is Ctrl-].
const detachKey = 0x1d

func consoleCommand() *cobra.Command {
	var number int
	command := &cobra.Command{
		Use:   "console",
		Short: "Print a node's serial log; on a terminal, also attach to its shell",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// The log matters most when the cluster has stopped.
			c, err := storedCluster()
			if err != nil {
				return err
			}
			n, err := c.node(number)
			if err != nil {
				return err
			}
			return n.console()
		},
	}
	nodeFlag(command, &number)
	return command
}

func (n node) console() error {
	history, err := os.ReadFile(n.path(consoleLog))
	if err != nil {
		return err
	}
	if _, err := os.Stdout.Write(bytes.ReplaceAll(history, []byte("\r"), nil)); err != nil {
		return err
	}
	if !onTerminal() {
		return nil
	}
	conn, err := net.Dial("unix", n.path(consoleSocket))
	if err != nil {
		fmt.Fprintf(os.Stderr, "\n%s has stopped.\n", n.name())
		return nil
	}
	defer conn.Close()
	fmt.Fprintf(os.Stderr, "\nAttached to %s. Press Enter for a prompt, and Ctrl-] to leave.\n", n.name())
	restore, err := rawTerminal()
	if err != nil {
		return err
	}
	defer restore()
	go func() {
		typeUntilDetach(conn, os.Stdin)
		_ = conn.Close()
	}()
	// Both ways out, detaching and the node's end, close the connection.
	_, _ = io.Copy(os.Stdout, conn)
	return nil
}

func typeUntilDetach(console io.Writer, keyboard io.Reader) {
	buffer := make([]byte, 256)
	for {
		n, readErr := keyboard.Read(buffer)
		keys, _, detach := bytes.Cut(buffer[:n], []byte{detachKey})
		if _, err := console.Write(keys); err != nil || readErr != nil || detach {
			return
		}
	}
}

// tail returns the end of a log, or nothing if it cannot be read.
func tail(path string, lines int) string {
	text, _ := os.ReadFile(path)
	return lastLines(string(text), lines)
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(text, "\r", "")), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
