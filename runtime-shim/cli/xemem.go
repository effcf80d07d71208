package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/spf13/cobra"

	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/xemem"
	"skerry.io/skerry/runtime-shim/xemem/admission"
)

func (n Node) xememCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "xemem",
		Short: "Inspect the memory that containers share",
		// Cobra checks the arguments only of a command that runs.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(n.listCommand(), n.admitCommand(), n.injectCommand())
	return command
}

func (n Node) withXemem(use func(xemem.Device) error) error {
	device, err := n.OpenXemem()
	if err != nil {
		return err
	}
	return errors.Join(use(device), device.Close())
}

func (n Node) listCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "ls",
		Short: "List segments, their owners and attachments, and pinned memory",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return n.withXemem(func(device xemem.Device) error {
				state, err := device.State()
				if err != nil {
					return err
				}
				if asJSON {
					return printJSON(cmd.OutOrStdout(), newListing(state))
				}
				return printAligned(cmd.OutOrStdout(), newListing(state).tables())
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON, with whole container ids and exact sizes")
	return command
}

// admitCommand is the createRuntime hook of the CDI device. By then runc has put the container's first
// process in its cgroup, and nothing of the container's has run. If the hook fails, nothing will.
func (n Node) admitCommand() *cobra.Command {
	var criSocket string
	command := &cobra.Command{
		Use:    "admit",
		Short:  "Put a container in its group, given its OCI state on standard input",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var container specs.State
			if json.NewDecoder(cmd.InOrStdin()).Decode(&container) != nil || container.ID == "" || container.Pid <= 0 {
				return errors.New("standard input is not a container's state with an id and a pid: run this as a createRuntime hook")
			}
			group, err := admission.Group(cmd.Context(), container, criSocket)
			if err != nil {
				return err
			}
			return n.withXemem(func(device xemem.Device) error { return device.Admit(container.Pid, container.ID, group) })
		},
	}
	command.Flags().StringVar(&criSocket, "cri-socket", admission.CRISocket, "where containerd listens")
	return command
}

// injectCommand serves the wrapper of runc, distro/image/runc.c.
func (n Node) injectCommand() *cobra.Command {
	var dir, log string
	command := &cobra.Command{
		Use:    "inject",
		Short:  "Add the CDI device to a bundle whose annotations name a group",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			b, err := bundle.Load(dir)
			if err == nil {
				err = admission.Inject(b, n.Root)
			}
			if err != nil && log != "" {
				return errors.Join(err, logAsRunc(log, err))
			}
			return err
		},
	}
	command.Flags().StringVar(&dir, "bundle", ".", "the directory that holds config.json")
	command.Flags().StringVar(&log, "log", "", "runc's log, to which a failure is added")
	return command
}

// logAsRunc leaves an error where containerd looks for the reason why runc failed.
func logAsRunc(path string, cause error) error {
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("cannot write runc's log: %w", err)
	}
	return errors.Join(json.NewEncoder(log).Encode(map[string]string{"level": "error", "msg": cause.Error()}), log.Close())
}
