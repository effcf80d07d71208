package dev

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
)

func hostCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "host -- COMMAND [ARG...]",
		Short: "Run a program of this machine in the cluster's network, where nodes and pods are reachable",
		Args:  cobra.MinimumNArgs(1),
		RunE:  onCluster((*cluster).becomeCommand),
	}
	command.Flags().SetInterspersed(false)
	return command
}

func toolCommand(tool string) *cobra.Command {
	return &cobra.Command{
		Use:                tool + " [ARG...]",
		Short:              "Run " + tool + " against the cluster",
		DisableFlagParsing: true,
		RunE: onCluster(func(c *cluster, args []string) error {
			if !c.Spec.Kubernetes {
				return errors.New("this cluster was started with --no-kubernetes; run 'skerry dev down', then 'skerry dev up'")
			}
			path, err := findTool(tool)
			if err != nil {
				return err
			}
			return c.becomeCommand(append([]string{path}, args...))
		}),
	}
}

// command prepares a program to run in the cluster's namespace, as its administrator.
func (c *cluster) command(ctx context.Context, args []string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(c.supervisorPID()), "--net"}
	if os.Geteuid() != 0 {
		enter = append(enter, "--user", "--preserve-credentials")
	}
	command := exec.CommandContext(ctx, "nsenter", append(append(enter, "--"), args...)...)
	// The user's HTTP proxy is out of reach in there.
	command.Env = append(os.Environ(), "NO_PROXY=*", "no_proxy=*",
		"KUBECONFIG="+c.path(adminKubeconfig), "KUBECACHEDIR="+c.path("kubectl-cache"))
	return command
}

// becomeCommand replaces this process, so streams, signals and the exit code need no relay.
func (c *cluster) becomeCommand(args []string) error {
	command := c.command(context.Background(), args)
	if command.Err != nil {
		return command.Err
	}
	return syscall.Exec(command.Path, command.Args, command.Environ())
}

// output runs a pinned tool in the cluster's namespace, and returns what it prints.
func (c *cluster) output(ctx context.Context, tool string, args ...string) ([]byte, error) {
	path, err := findTool(tool)
	if err != nil {
		return nil, fatal{err}
	}
	var stderr bytes.Buffer
	command := c.command(ctx, append([]string{path}, args...))
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", tool, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout, nil
}
