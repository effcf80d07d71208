package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"k8s.io/utils/cpuset"

	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/sysview"
)

func (n Node) poolCommand() *cobra.Command {
	var (
		cores        uint32
		cpus, memory string
	)
	reserve := &cobra.Command{
		Use:   "reserve (--cores N | --cpus LIST) --memory SIZE",
		Short: "Take cores and memory from Linux: all that is asked, or nothing",
		Long:  "Take cores and memory from Linux: all that is asked, or nothing.\nRun it early in boot, before the kubelet starts.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reservation, err := parseReservation(cores, cpus, memory)
			if err != nil {
				return err
			}
			return n.withPool(func(p pool.Pool, _ pool.State) error {
				if err := (sysview.Machine{Root: n.Root}).RecordCaches(); err != nil {
					cmd.PrintErrln("warning: programs in enclaves will find no caches in /sys:", err)
				}
				if err := p.Reserve(reservation); err != nil {
					return err
				}
				state, err := p.State()
				if err != nil {
					return err
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "The pool holds", describePool(state))
				return err
			})
		},
	}
	reserve.Flags().Uint32Var(&cores, "cores", 0, "how many physical cores to take")
	reserve.Flags().StringVar(&cpus, "cpus", "", "which cores to take, by Linux CPU number, such as 2-5,8")
	reserve.Flags().StringVar(&memory, "memory", "", "how much memory to take, such as 2GiB; rounded up to 128 MiB blocks")
	reserve.MarkFlagsOneRequired("cores", "cpus")
	reserve.MarkFlagsMutuallyExclusive("cores", "cpus")
	reserve.MarkFlagsOneRequired("memory")

	command := &cobra.Command{
		Use:   "pool",
		Short: "Manage the cores and memory set aside for enclaves",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(reserve)
	return command
}

func parseReservation(cores uint32, cpus, memory string) (pool.Reservation, error) {
	r := pool.Reservation{Cores: cores}
	named, err := cpuset.Parse(cpus)
	if err != nil {
		return r, fmt.Errorf("--cpus %q is not a list of CPUs: write it like 2-5,8", cpus)
	}
	for _, cpu := range named.List() {
		r.CPUs = append(r.CPUs, uint32(min(cpu, math.MaxInt32)))
	}
	if cores == 0 && named.IsEmpty() {
		return r, fmt.Errorf("a pool needs a core: pass --cores 1 or more, or name them with --cpus")
	}
	// Kubernetes writes 2Gi where Docker writes 2GiB.
	bytes, err := units.RAMInBytes(strings.TrimSuffix(memory, "i"))
	if err != nil || bytes <= 0 || pool.BlocksFor(bytes) > math.MaxUint32 {
		return r, fmt.Errorf("--memory %q is not a usable size: write it like 512MiB or 2GiB", memory)
	}
	r.Blocks = uint32(pool.BlocksFor(bytes))
	return r, nil
}

func describePool(state pool.State) string {
	var cpus []int
	for i := range state.Cores {
		cpus = append(cpus, int(state.Cores[i].CPU))
	}
	return fmt.Sprintf("CPUs %s and %s", cpuset.New(cpus...), pool.FormatBlocks(len(state.Blocks)))
}
