//go:build e2e && full

package vmx

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	h "skerry.io/skerry/tests/harness"
)

const (
	patience = 40 * time.Minute
	// tailSize is how much of Bochs's own logs a failure shows.
	tailSize = 6000
)

var (
	lastWords = regexp.MustCompile(`init: the command ended with \d+\s|init: boot failed|Kernel panic - not syncing: (Attempted|VFS|No working)`)
	// With its debugger built in, Bochs draws the screen on a second terminal.
	screen = regexp.MustCompile(`connected to screen "(.*)"`)
)

// bochs is the folder in which an emulator runs.
type bochs string

func (b bochs) path(name string) string { return filepath.Join(string(b), name) }

// read gives nothing for a file that Bochs has yet to write.
func (b bochs) read(name string) string {
	text, _ := os.ReadFile(b.path(name))
	return strings.ReplaceAll(string(text), "\r", "")
}

// start boots the disc. The channel is closed once Bochs has ended.
func (b bochs) start(t *testing.T) <-chan struct{} {
	t.Helper()
	h.Equal(t, "error", os.Symlink(h.Built("tests/bochs.iso"), b.path("bochs.iso")), nil)
	h.Equal(t, "error", os.WriteFile(b.path("debugger"), []byte("continue\nquit\n"), 0o600), nil)
	command := exec.Command("bochs-bin", "-q", "-f", h.Checkout("tests/e2e/vmx/bochsrc"), "-rc", "debugger")
	command.Dir, command.Env = string(b), append(os.Environ(), "TERM=vt100")
	terminal, err := pty.StartWithAttrs(command, &pty.Winsize{Rows: 25, Cols: 80},
		&syscall.SysProcAttr{Setsid: true, Setctty: true, Pdeathsig: syscall.SIGKILL})
	if err != nil {
		t.Fatalf("%v; 'make test-full SHARDS=amd64-vmx' installs Bochs", err)
	}
	var said strings.Builder
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for lines := bufio.NewScanner(io.TeeReader(terminal, &said)); lines.Scan(); {
			if match := screen.FindStringSubmatch(lines.Text()); match != nil {
				go drain(match[1])
			}
		}
		_, _ = io.Copy(io.Discard, terminal)
		_ = command.Wait() // The serial log is the judge.
	}()
	t.Cleanup(func() {
		// Bochs ignores SIGTERM.
		_ = command.Process.Kill()
		<-ended
		terminal.Close()
		if t.Failed() {
			t.Logf("Bochs's terminal:\n%s\nits log:\n%s", tail(said.String()), tail(b.read("bochs.log")))
		}
	})
	return ended
}

// drain reads a terminal that would otherwise fill up and stop Bochs. It is raw, so that no echo is taken for typing.
func drain(name string) {
	_ = exec.Command("stty", "--file", name, "raw", "-echo").Run()
	if terminal, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOCTTY, 0); err == nil {
		defer terminal.Close()
		_, _ = io.Copy(io.Discard, terminal)
	}
}

func tail(text string) string { return text[max(0, len(text)-tailSize):] }

// follow logs the node's console as it grows, and returns it once it holds the last words.
func (b bochs) follow(t *testing.T, ended <-chan struct{}) (console string) {
	t.Helper()
	for start, running := time.Now(), true; !lastWords.MatchString(console); {
		if !running || time.Since(start) > patience {
			t.Fatalf("the node has not finished after %s; Bochs still runs: %t", time.Since(start), running)
		}
		select {
		case <-ended:
			running = false
		case <-time.After(5 * time.Second):
		}
		shown := len(console)
		if console = b.read("serial.log"); len(console) > shown {
			t.Logf("after %s:\n%s", time.Since(start).Round(time.Second), console[shown:])
		}
	}
	return console
}
