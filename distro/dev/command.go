// Package dev is "skerry dev": an emulated Skerry cluster on a workstation.
//
// "dev up" writes the cluster's state folder and starts a supervisor process in
// a new network namespace. The supervisor runs one QEMU for each node and the
// Kubernetes control plane, and relays a unix socket to each node's door. The
// other commands find all they need in the state folder.
package dev

import "github.com/spf13/cobra"

// Command returns the "dev" command.
func Command() *cobra.Command {
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run an emulated cluster on this machine",
		Long: "Run an emulated cluster on this machine, in a network namespace of its own.\n" +
			"Set " + clusterVariable + "=NAME to work with several clusters at once.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		upCommand(), downCommand(), loadCommand(), runCommand(), execCommand(),
		toolCommand("kubectl"), toolCommand("helm"), hostCommand(),
		consoleCommand(), interruptsCommand(), superviseCommand(),
	)
	return command
}

// onCluster adapts an action that needs the cluster to be running.
func onCluster(action func(*cluster, []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		c, err := runningCluster()
		if err != nil {
			return err
		}
		return action(c, args)
	}
}

func nodeFlag(command *cobra.Command, number *int) {
	command.Flags().IntVar(number, "node", 1, "the node's number, from 1")
}
