package dev

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func interruptsCommand() *cobra.Command {
	var number int
	var seconds float64
	var asJSON, withTraps bool
	command := &cobra.Command{
		Use:   "interrupts",
		Short: "Count the interrupts that each CPU takes, from QEMU's own log",
		Args:  cobra.NoArgs,
		RunE: onCluster(func(c *cluster, _ []string) error {
			n, err := c.node(number)
			if err != nil {
				return err
			}
			if seconds <= 0 {
				return fmt.Errorf("--seconds is %g; give a positive number", seconds)
			}
			if withTraps && n.arch().trapMarks == nil {
				return fmt.Errorf("%s is an %s node, which has no EL2; leave out --traps", n.name(), n.archName())
			}
			counts, err := n.countEvents(time.Duration(seconds * float64(time.Second)))
			if err != nil {
				return err
			}
			if !withTraps {
				counts.Traps = nil
			}
			return counts.print(os.Stdout, asJSON)
		}),
	}
	nodeFlag(command, &number)
	command.Flags().Float64Var(&seconds, "seconds", 10, "how long to count")
	command.Flags().BoolVar(&asJSON, "json", false, "print an array of counts, indexed by CPU")
	command.Flags().BoolVar(&withTraps, "traps", false, `also count traps to EL2; the JSON is then {"interrupts": [...], "traps": [...]}`)
	return command
}

// eventCounts is indexed by CPU.
type eventCounts struct {
	Interrupts []int `json:"interrupts"`
	Traps      []int `json:"traps"`
}

func (e *eventCounts) print(w io.Writer, asJSON bool) error {
	switch {
	case asJSON && e.Traps == nil:
		return json.NewEncoder(w).Encode(e.Interrupts)
	case asJSON:
		return json.NewEncoder(w).Encode(e)
	}
	for cpu, count := range e.Interrupts {
		fmt.Fprintf(w, "CPU %-3d %8d interrupts", cpu, count)
		if e.Traps != nil {
			fmt.Fprintf(w, " %8d traps to EL2", e.Traps[cpu])
		}
		fmt.Fprintln(w)
	}
	return nil
}

func (n node) countEvents(period time.Duration) (*eventCounts, error) {
	m, err := dialQMP(n.path(qmpSocket))
	if err != nil {
		return nil, err
	}
	defer m.Close()
	threads, err := m.cpuThreads()
	if err != nil {
		return nil, err
	}
	logs, starts := make([]string, len(threads)), make([]int64, len(threads))
	for cpu, thread := range threads {
		logs[cpu] = n.path(fmt.Sprintf("log-%d", thread))
		if info, err := os.Stat(logs[cpu]); err == nil {
			starts[cpu] = info.Size()
		}
	}
	if err := logInterrupts(m, period); err != nil {
		return nil, err
	}
	counts := &eventCounts{make([]int, len(threads)), make([]int, len(threads))}
	for cpu, log := range logs {
		if counts.Interrupts[cpu], err = countMarks(log, starts[cpu], n.arch().interruptMarks); err != nil {
			return nil, err
		}
		if counts.Traps[cpu], err = countMarks(log, starts[cpu], n.arch().trapMarks); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// logInterrupts turns the log off again even if the user gives up: it grows fast.
func logInterrupts(m *qmp, period time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := m.setLog("int," + restingLog); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(period):
	}
	return errors.Join(context.Cause(ctx), m.setLog(restingLog))
}

// countMarks counts the lines after an offset that hold one of the marks.
func countMarks(path string, offset int64, marks []string) (int, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		// QEMU creates a thread's log when it first has something to say.
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	count, lines := 0, bufio.NewScanner(file)
	for lines.Scan() {
		line := lines.Text()
		if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(line, mark) }) {
			count++
		}
	}
	return count, lines.Err()
}
