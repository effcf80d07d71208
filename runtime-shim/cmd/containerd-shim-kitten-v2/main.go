// Command containerd-shim-kitten-v2 is the containerd runtime io.containerd.kitten.v2.
// Under the names containerd-shim-palacios-v2 and containerd-shim-hafnium-v2 it is those runtimes.
package main

import "skerry.io/skerry/runtime-shim/shim"

func main() {
	shim.Run()
}
