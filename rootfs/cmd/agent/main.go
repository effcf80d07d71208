// Command agent is the first process of a guest. It readies the guest, and runs the pod's
// containers at the shim's request. Under the name attest, it fetches a report for a container of a secure guest.
package main

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"github.com/mdlayher/vsock"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/cgroup"
	"skerry.io/skerry/rootfs/forward"
	"skerry.io/skerry/rootfs/network"
	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/secure"
	"skerry.io/skerry/rootfs/service"
)

const stateDir, moduleDir = "/run/agent", "/usr/lib/skerry"

// guard stays nil unless the guest is secure.
var guard *secure.Guard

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
	{"guard a secure guest", setUpGuard},
	{"serve port-forward", serveForward},
	{"serve the shim", serveShim},
}

// If main ends, the kernel panics, and the node learns why from the log.
func main() {
	log.SetFlags(0)
	if filepath.Base(os.Args[0]) == secure.AttestProgram {
		if err := secure.Attest(secure.AttestDir, os.Args[1:], os.Stdout); err != nil {
			log.Fatal("attest: ", err)
		}
		return
	}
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

// setUpGuard heeds an argument of the kernel's, which every report shows.
func setUpGuard() error {
	if os.Getenv("skerry_secure") == "" {
		return nil
	}
	if err := service.LoadModule(moduleDir, "attest.ko"); err != nil {
		return err
	}
	witness, err := secure.OpenWitness()
	guard = &secure.Guard{Witness: witness, Program: os.Args[0], StateDir: stateDir}
	return err
}

func serveForward() error {
	listener, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, protocol.ForwardPort, nil)
	if err != nil {
		return err
	}
	allowed := func() bool { return guard == nil || guard.AllowsForward() }
	go func() { log.Printf("port-forward has stopped: %v", forward.Serve(listener, allowed)) }()
	return nil
}

func serveShim() error {
	listener, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, protocol.AgentPort, nil)
	if err != nil {
		return err
	}
	return service.Serve(context.Background(), listener, service.Config{Runc: "/usr/bin/runc", StateDir: stateDir, ModuleDir: moduleDir, Guard: guard})
}
