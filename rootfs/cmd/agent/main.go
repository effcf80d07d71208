// Command agent is the first process of a guest. It readies the guest, and runs the pod's
// containers at the shim's request.
package main

import (
	"context"
	"log"
	"os"

	"github.com/mdlayher/vsock"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/cgroup"
	"skerry.io/skerry/rootfs/forward"
	"skerry.io/skerry/rootfs/network"
	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/service"
)

var bootSteps = []struct {
	name string
	run  func() error
}{
	{"open the kernel's log", openLog},
	{"mount the file systems", mountFileSystems},
	{"set up the kernel", setUpKernel},
	{"protect the agent", protectSelf},
	{"make the pod's cgroup", func() error { return cgroup.MakePod(cgroup.Mount, "/proc") }},
	{"bring up the loopback interface", network.LoopbackUp},
	{"serve port-forward", serveForward},
	{"serve the shim", serveShim},
}

// If main ends, the kernel panics, and the node learns why from the log.
func main() {
	log.SetFlags(0)
	log.SetPrefix("agent: ")
	if os.Getpid() != 1 {
		log.Fatal("this program must be the first process of a guest")
	}
	quietRuntime()
	for _, step := range bootSteps {
		if err := step.run(); err != nil {
			log.Fatalf("cannot %s: %v", step.name, err)
		}
	}
}

func serveForward() error {
	listener, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, protocol.ForwardPort, nil)
	if err != nil {
		return err
	}
	go func() { log.Printf("port-forward has stopped: %v", forward.Serve(listener)) }()
	return nil
}

func serveShim() error {
	listener, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, protocol.AgentPort, nil)
	if err != nil {
		return err
	}
	return service.Serve(context.Background(), listener, service.Config{Runc: "/usr/bin/runc", StateDir: "/run/agent", ModuleDir: "/usr/lib/skerry"})
}
