package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// Dialogue is a "skerry dev" command that answers each line of its input with one line. It may
// outlive the test that started it: it ends with its input, with Abandon, or with the cluster.
type Dialogue struct {
	// Abandon kills the local command.
	Abandon func()
	input   io.WriteCloser
	answers chan string
	stderr  transcript
	ended   chan struct{}
}

// Converse starts a dialogue with a "skerry dev" command.
func (n *Node) Converse(args ...string) *Dialogue {
	n.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	command := devCommand(ctx, args...)
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	d := &Dialogue{Abandon: cancel, input: input, answers: make(chan string, 64), ended: make(chan struct{})}
	command.Stderr = &d.stderr
	if err := errors.Join(inputErr, outputErr, command.Start()); err != nil {
		n.t.Fatalf("%v; run 'make build' first", err)
	}
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			d.answers <- lines.Text()
		}
		fmt.Fprintf(&d.stderr, "[%q ended: %v]", args, command.Wait())
		close(d.answers)
		close(d.ended)
	}()
	return d
}

// ConverseWith starts a dialogue with a container, and returns its name too. It is removed when it ends.
func (n *Node) ConverseWith(runtime Runtime, c Container) (*Dialogue, string) {
	n.t.Helper()
	name, args := n.runArguments(runtime, c.With("--interactive --log-driver none"), "--rm")
	return n.Converse(args...), name
}

// Ask sends a line, and returns the answer.
func (d *Dialogue) Ask(line string, limit time.Duration) (string, error) {
	// A write fails only if the command has ended, which is reported below.
	_, _ = io.WriteString(d.input, line+"\n")
	select {
	case answer, open := <-d.answers:
		if !open {
			return "", fmt.Errorf("no answer, because the command has ended: %s", &d.stderr)
		}
		return answer, nil
	case <-time.After(limit):
		return "", fmt.Errorf("no answer in %s; the standard error holds %q", limit, &d.stderr)
	}
}

// Finish ends the input, and waits for the command to end.
func (d *Dialogue) Finish(limit time.Duration) error {
	d.input.Close()
	select {
	case <-d.ended:
		return nil
	case <-time.After(limit):
		return fmt.Errorf("still running %s after the end of its input; the standard error holds %q", limit, &d.stderr)
	}
}

// Ended tells whether the command has exited.
func (d *Dialogue) Ended() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

// Inspect runs a script on a node that may be in trouble. It gives up soon, and never fails the test.
func (*Node) Inspect(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	output, err := devCommand(ctx, "exec", "--", "sh", "-c", script).CombinedOutput()
	return string(output), err
}
