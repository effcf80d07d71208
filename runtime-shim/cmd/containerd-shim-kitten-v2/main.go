// Command containerd-shim-kitten-v2 is the containerd runtime io.containerd.kitten.v2.
package main

import "skerry.io/skerry/runtime-shim/shim"

func main() {
	shim.Run("io.containerd.kitten.v2")
}
