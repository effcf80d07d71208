// Package cli holds the commands that an operator runs on a node, and those that a user of secure VMs runs elsewhere.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/xemem"
)

// Node is the machine that the commands act on.
type Node struct {
	// Root is the directory that stands for "/".
	Root      string
	Open      func() (pool.Pool, error)
	OpenXemem func() (xemem.Device, error)
}

// Command returns the root of the `skerry` command.
func Command(node Node) *cobra.Command {
	root := &cobra.Command{
		Use:           "skerry",
		Short:         "Run containers on cores and memory taken from Linux",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(node.statusCommand(), node.logCommand(), node.checkCommand(), node.poolCommand(), node.xememCommand(), guardCommand())
	root.AddCommand(policyCommand(), verifyCommand())
	return root
}

// guardCommand is the OCI hook that comes with every grant. The shim removes it, so it runs only
// when another runtime is about to start the container on Linux.
func guardCommand() *cobra.Command {
	return &cobra.Command{
		Use:    pool.GuardCommand,
		Hidden: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("this container asks for skerry.io resources, but would run on Linux: add `runtimeClassName: kitten`, `palacios` or `hafnium` to the pod, or remove the limits")
		},
	}
}

func (n Node) withPool(use func(pool.Pool, pool.State) error) error {
	p, err := n.Open()
	if err != nil {
		return err
	}
	state, err := p.State()
	if err == nil {
		err = use(p, state)
	}
	return errors.Join(err, p.Close())
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printAligned lines up the cells of a page, which tabs separate.
func printAligned(out io.Writer, page string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, page); err != nil {
		return err
	}
	return table.Flush()
}

// printable escapes all that could steer a terminal. Programs influence what a co-kernel logs.
func printable(raw []byte) string {
	var out strings.Builder
	for len(raw) > 0 {
		r, size := utf8.DecodeRune(raw)
		if r == '\n' || r == '\t' || (r != utf8.RuneError && unicode.IsPrint(r)) {
			out.Write(raw[:size])
		} else {
			for _, b := range raw[:size] {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		}
		raw = raw[size:]
	}
	return out.String()
}

// text reads a zero-ended field of the ABI.
func text(field []byte) string {
	return printable([]byte(unix.ByteSliceToString(field)))
}

// cell is text that cannot leave its place in a table.
func cell(field []byte) string {
	return strings.NewReplacer("\n", `\x0a`, "\t", `\x09`).Replace(text(field))
}
