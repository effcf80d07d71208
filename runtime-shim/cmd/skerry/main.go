// Command skerry manages a node's pool and enclaves, and the emulated cluster on a workstation.
package main

import (
	"fmt"
	"os"

	"skerry.io/skerry/distro/dev"
	"skerry.io/skerry/runtime-shim/cli"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/xemem"
)

func main() {
	root := cli.Command(cli.Node{
		Root:      "/",
		Open:      func() (pool.Pool, error) { return pool.Open(pool.DevicePath) },
		OpenXemem: func() (xemem.Device, error) { return xemem.Open(xemem.DevicePath) },
	})
	root.AddCommand(dev.Command())

	err := root.Execute()
	if err == nil {
		return
	}
	// A program that ran on the user's behalf has already said what went wrong.
	if exit, ok := err.(interface{ ExitCode() int }); ok && exit.ExitCode() > 0 {
		os.Exit(exit.ExitCode())
	}
	fmt.Fprintln(os.Stderr, "skerry:", err)
	os.Exit(1)
}
