// Command containerd-shim-kitten-v2 is the containerd runtime io.containerd.kitten.v2.
// Under the name containerd-shim-palacios-v2 it is io.containerd.palacios.v2.
package main

import "skerry.io/skerry/runtime-shim/shim"

func main() {
	shim.Run()
}
