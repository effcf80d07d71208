package dev

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"skerry.io/skerry/distro/door"
	"skerry.io/skerry/distro/nodeconfig"
)

// exitCode is a remote command's failure, which becomes ours without a message.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit status %d", int(e)) }
func (e exitCode) ExitCode() int { return int(e) }

func execCommand() *cobra.Command {
	var number int
	var noTerminal bool
	command := &cobra.Command{
		Use:   "exec [--node N] -- COMMAND [ARG...]",
		Short: "Run a command on a node",
		Args:  cobra.MinimumNArgs(1),
		RunE: onCluster(func(c *cluster, args []string) error {
			n, err := c.node(number)
			if err != nil {
				return err
			}
			return n.attach(args, onTerminal() && !noTerminal)
		}),
	}
	nodeFlag(command, &number)
	command.Flags().BoolVarP(&noTerminal, "no-tty", "T", false, "use pipes even when on a terminal")
	command.Flags().SetInterspersed(false)
	return command
}

func runCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "run [nerdctl run's flags] IMAGE [ARG...]",
		Short:              "Run a container on the first node, with nerdctl",
		DisableFlagParsing: true,
		RunE: onCluster(func(c *cluster, args []string) error {
			return c.nodes()[0].attach(append([]string{"nerdctl", "run"}, args...), onTerminal())
		}),
	}
}

func onTerminal() bool { return term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout) }

func (n node) start(request door.Request) (*door.Session, error) {
	token, err := os.ReadFile(n.configPath(nodeconfig.DoorTokenFile))
	if err != nil {
		return nil, err
	}
	conn, err := net.Dial("unix", n.path(doorSocket))
	if err != nil {
		return nil, fmt.Errorf("%s has stopped, and 'skerry dev console' shows why: %w", n.name(), err)
	}
	return door.Start(conn, token, request)
}

// run runs a command on the node. If it fails, the error holds its diagnostics.
func (n node) run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	session, err := n.start(door.Request{Args: args})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { session.Signal(syscall.SIGKILL) })()
	var stderr bytes.Buffer
	code, err := session.Wait(stdin, stdout, &stderr)
	if err == nil && code != 0 {
		return fmt.Errorf("%s ended with status %d: %s", args[0], code, bytes.TrimSpace(stderr.Bytes()))
	}
	return err
}

// attach runs a command on the node with our streams, signals and exit code.
func (n node) attach(args []string, terminal bool) error {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH)
	request := door.Request{Args: args}
	if terminal {
		request.Terminal, request.Term = new(windowSize()), os.Getenv("TERM")
		restore, err := rawTerminal()
		if err != nil {
			return err
		}
		defer restore()
	}
	session, err := n.start(request)
	if err != nil {
		return err
	}
	go func() {
		for received := range signals {
			if received == syscall.SIGWINCH && terminal {
				session.Resize(windowSize())
			} else {
				session.Signal(received.(syscall.Signal))
			}
		}
	}()
	code, err := session.Wait(os.Stdin, os.Stdout, os.Stderr)
	if err != nil {
		return fmt.Errorf("%w; 'skerry dev console' shows the node's log", err)
	}
	if code != 0 {
		return exitCode(code)
	}
	return nil
}

func windowSize() door.WindowSize {
	columns, rows, err := term.GetSize(syscall.Stdout)
	if err != nil || columns == 0 {
		return door.WindowSize{Rows: 24, Columns: 80}
	}
	return door.WindowSize{Rows: uint16(rows), Columns: uint16(columns)}
}

func rawTerminal() (restore func(), err error) {
	saved, err := term.MakeRaw(syscall.Stdin)
	if err != nil {
		return nil, err
	}
	return func() { _ = term.Restore(syscall.Stdin, saved) }, nil
}
