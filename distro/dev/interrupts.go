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
	var asJSON bool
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
			counts, err := n.countInterrupts(time.Duration(seconds * float64(time.Second)))
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(os.Stdout).Encode(counts)
			}
			fmt.Println("CPU  INTERRUPTS")
			for cpu, count := range counts {
				fmt.Printf("%3d  %10d\n", cpu, count)
			}
			return nil
		}),
	}
	nodeFlag(command, &number)
	command.Flags().Float64Var(&seconds, "seconds", 10, "how long to count")
	command.Flags().BoolVar(&asJSON, "json", false, "print an array of counts, indexed by CPU")
	return command
}

func (n node) countInterrupts(period time.Duration) ([]int, error) {
	m, err := dialMonitor(n.path(qmpSocket))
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
	counts := make([]int, len(threads))
	for cpu := range counts {
		if counts[cpu], err = countMarks(logs[cpu], starts[cpu], architectures[n.cluster.Spec.Arch].interruptMarks); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// logInterrupts turns the log off again even if the user gives up: it grows fast.
func logInterrupts(m *monitor, period time.Duration) error {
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
