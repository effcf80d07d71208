package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"k8s.io/utils/cpuset"

	"skerry.io/skerry/runtime-shim/pool"
)

func (n Node) statusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the pool, the enclaves and their counters",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return n.withPool(func(p pool.Pool, state pool.State) error {
				r := newReport(p, state)
				if !asJSON {
					return r.print(cmd.OutOrStdout())
				}
				return printJSON(cmd.OutOrStdout(), r)
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON, which also counts delegated calls by name")
	return command
}

func (r statusReport) print(out io.Writer) error {
	var page strings.Builder
	if r.Pool.Cores.Total == 0 {
		fmt.Fprintf(&page, "Pool:    %v\n", pool.ErrNotReserved)
	} else {
		fmt.Fprintf(&page, "Cores:   %s (CPUs %s)\n", r.Pool.Cores.describe(formatCount), cpuset.New(r.Pool.CPUs...))
		fmt.Fprintf(&page, "Memory:  %s\n", r.Pool.MemoryBytes.describe(formatBytes))
	}
	for _, core := range r.Pool.LostCores {
		fmt.Fprintf(&page, "CPU %d is lost: %s\n", core.CPU, core.Reason)
	}
	if len(r.Enclaves) == 0 {
		page.WriteString("\nNo enclave is running.\n")
	} else {
		page.WriteString("\nID\tCONTAINER\tCLASS\tSTATE\tGRANTED BY\tCPUS\tMEMORY\tFREE\tKERNEL\tCPU TIME\tDELEGATED CALLS\n")
	}
	for _, e := range r.Enclaves {
		fmt.Fprintf(&page, "%d\t%.12s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%d\n", e.ID, e.Name, e.Class, e.State, e.GrantedBy,
			cpuset.New(e.Cores...), formatBytes(e.MemoryBytes), formatBytes(e.FreeBytes), formatBytes(e.KernelBytes),
			time.Duration(e.Counters.BusyNanoseconds).Round(time.Millisecond), e.Counters.DelegatedCalls)
	}
	for _, e := range r.Enclaves {
		if e.Exits != nil {
			fmt.Fprintf(&page, "Exits of enclave %d: %s\n", e.ID, describeExits(e.Exits))
		}
		if e.Reason != "" {
			fmt.Fprintf(&page, "Enclave %d crashed: %s\n", e.ID, e.Reason)
		}
	}
	return printAligned(out, page.String())
}

func describeExits(exits map[string]uint64) string {
	var counted []string
	for _, name := range exitNames {
		if exits[name] > 0 {
			counted = append(counted, name+" "+formatCount(exits[name]))
		}
	}
	return cmp.Or(strings.Join(counted, ", "), "none")
}

func (t tally) describe(format func(uint64) string) string {
	line := format(t.Free) + " of " + format(t.Total) + " free"
	if t.Returning > 0 {
		line += ", " + format(t.Returning) + " returning"
	}
	if t.Lost > 0 {
		line += ", " + format(t.Lost) + " lost"
	}
	return line
}

func formatCount(count uint64) string { return strconv.FormatUint(count, 10) }

func formatBytes(bytes uint64) string { return units.BytesSize(float64(bytes)) }
