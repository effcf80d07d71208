package harness

import (
	"io"
	"os"

	"github.com/creack/pty"
)

// Terminal is a "skerry dev" command on a pseudo-terminal. What it shows counts as standard output.
type Terminal struct {
	*Process
	master *os.File
}

// OnTerminal starts a "skerry dev" command on a terminal of 24 rows and 80 columns.
func (n *Node) OnTerminal(args ...string) Terminal {
	n.t.Helper()
	p := newProcess(n.t, args)
	master, err := pty.StartWithSize(p.command, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { _ = master.Close() })
	go func() {
		// Reading ends with an error once the command has closed its side.
		_, _ = io.Copy(&p.stdout, master)
		p.reap()
	}()
	return Terminal{p, master}
}

// Type presses keys.
func (t Terminal) Type(keys string) {
	t.t.Helper()
	if _, err := t.master.WriteString(keys); err != nil {
		t.t.Fatalf("%v: %v", err, t.result())
	}
}

// Resize changes the size of the window.
func (t Terminal) Resize(rows, columns uint16) {
	t.t.Helper()
	if err := pty.Setsize(t.master, &pty.Winsize{Rows: rows, Cols: columns}); err != nil {
		t.t.Fatalf("%v: %v", err, t.result())
	}
}
