package dev

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Stop the cluster and delete its state",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			c, err := selectedCluster()
			if err != nil {
				return err
			}
			return c.down()
		},
	}
}

func (c *cluster) down() error {
	const patience = 30 * time.Second
	signal := syscall.SIGTERM
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		pid := c.supervisorPID()
		if pid == 0 {
			return os.RemoveAll(c.dir)
		}
		if time.Since(start) > patience {
			signal = syscall.SIGKILL
		}
		if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("stopping the cluster's supervisor, process %d: %w", pid, err)
		}
	}
}
