// Command door serves "skerry dev exec". Only development images contain it.
package main

import (
	"fmt"
	"log"
	"net"
	"os"

	"skerry.io/skerry/distro/door"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: skerry-door TOKEN-FILE")
	}
	token, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", door.Port))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(door.Serve(listener, token))
}
