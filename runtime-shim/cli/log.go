package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
)

func (n Node) logCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "log ENCLAVE",
		Short: "Print a co-kernel's log and its guest's console, also after the enclave has ended",
		Long: "Print a co-kernel's log and its guest's console, also after the enclave has ended.\n" +
			"ENCLAVE is a container id, a unique prefix of one, or the number that `skerry status` shows.\n" +
			"A VM's enclave has the id of the pod's sandbox.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return n.withPool(func(p pool.Pool, state pool.State) error {
				info, err := findEnclave(state.Enclaves, args[0])
				if err != nil {
					return err
				}
				raw, err := p.Log(info.ID)
				if err != nil {
					return fmt.Errorf("cannot read the log of enclave %d: %w", info.ID, err)
				}
				log := printable(raw)
				if log != "" && !strings.HasSuffix(log, "\n") {
					log += "\n"
				}
				if reason := text(info.Reason[:]); reason != "" {
					log += "The enclave crashed: " + reason + "\n"
				}
				_, err = io.WriteString(cmd.OutOrStdout(), log)
				return err
			})
		},
	}
}

// findEnclave prefers a whole name to a number, and a number to a prefix. A restarted container has
// had several enclaves of one name, and the newest counts.
func findEnclave(enclaves []abi.EnclaveInfo, query string) (*abi.EnclaveInfo, error) {
	// A pod's status puts this before the container id.
	query = strings.TrimPrefix(query, "containerd://")
	var numbered *abi.EnclaveInfo
	named := map[string]*abi.EnclaveInfo{}
	for i := range enclaves {
		info := &enclaves[i]
		if strconv.FormatUint(info.ID, 10) == query {
			numbered = info
		}
		name := text(info.Name[:])
		if query != "" && strings.HasPrefix(name, query) && (named[name] == nil || named[name].ID < info.ID) {
			named[name] = info
		}
	}
	switch {
	case named[query] != nil:
		return named[query], nil
	case numbered != nil:
		return numbered, nil
	case len(named) > 1:
		return nil, fmt.Errorf("%q begins the ids of %d containers: give more of the id", query, len(named))
	}
	for _, info := range named {
		return info, nil
	}
	return nil, fmt.Errorf("no running or recently ended enclave matches %q: give a container id, the sandbox id of a pod in a VM, or a number from `skerry status`", query)
}
