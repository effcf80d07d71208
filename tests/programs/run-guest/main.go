// Command run-guest boots a guest, and runs a command there as a container. It stands in for
// containerd and the shim on the small node, which has neither. SIGTERM ends the guest.
// With -kvm it boots the same guest under QEMU and KVM, for the benchmark.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/vm"
	"skerry.io/skerry/runtime-shim/xemem"
	"skerry.io/skerry/tests/programs/claim"
)

var (
	cores   = flag.Int("cores", 2, "cores of the enclave")
	blocks  = flag.Int("blocks", 2, "memory blocks of the enclave")
	root    = flag.String("root", "/container", "the container's root")
	bridge  = flag.Bool("bridge", false, "put the guest in the XEMEM group of this process")
	device  = flag.Bool("xemem", false, "give the container /dev/xpmem, which needs -bridge")
	stdin   = flag.Bool("stdin", false, "pass on the standard input")
	kvm     = flag.Int("kvm", -1, "use QEMU and KVM, with a vCPU pinned to each CPU from this one on")
	exits   = flag.Bool("kvm-exits", false, "only print the exits of the guest that -kvm is running")
	showLog = flag.Bool("log", false, "copy the enclave's log to the standard error as it grows, and not only after a failure")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("run-guest: ")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	status, err := run(ctx, flag.Args())
	stop()
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func run(ctx context.Context, command []string) (int, error) {
	switch {
	case *exits:
		return 0, printKVMExits(ctx)
	case len(command) == 0:
		return 0, errors.New("usage: run-guest [FLAG...] COMMAND")
	case *kvm >= 0:
		return runUnderKVM(ctx, *kvm, command)
	}
	return runInEnclave(ctx, command)
}

func runInEnclave(ctx context.Context, command []string) (status int, err error) {
	p, err := pool.Open(pool.DevicePath)
	if err != nil {
		return 0, err
	}
	defer p.Close()
	request, err := claim.Request(p, pool.ImagePath, *cores, *blocks)
	if err != nil {
		return 0, err
	}
	request.HostsGuest = true
	enclave, err := p.Create(request)
	if err != nil {
		return 0, err
	}
	info, err := enclave.Info()
	if err != nil {
		return 0, errors.Join(err, enclave.Close())
	}
	log.Printf("enclave %d has CPUs %v", info.ID, request.CPUs)

	if *bridge {
		if err := xemem.Join(xemem.DevicePath, os.Getpid(), info.ID); err != nil {
			return 0, errors.Join(err, enclave.Close())
		}
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		status, err = runInMachine(ctx, vm.Config{Enclave: enclave, Dir: filepath.Join("/run", request.Name), Cgroup: "/" + request.Name}, command)
	}()
	var shown []byte
	for running := true; running; {
		select {
		case <-ended:
			running = false
		case <-time.After(time.Second):
		}
		if *showLog || !running && err != nil {
			shown = showNews(p, info.ID, shown)
		}
	}
	showExits(p, info.ID)
	return status, err
}

func runInMachine(ctx context.Context, config vm.Config, command []string) (int, error) {
	start := time.Now()
	machine, err := vm.New(ctx, config)
	if err != nil {
		return 0, err
	}
	defer machine.Close()
	guestRoot, err := machine.Share("root", *root, true)
	if err != nil {
		return 0, err
	}
	agent, err := machine.Boot(ctx)
	if err != nil {
		return 0, err
	}
	log.Printf("the agent answers after %s", time.Since(start))
	status, err := runContainer(ctx, agent, guestRoot, command)
	if err != nil {
		// A call fails a moment before the machine knows why.
		select {
		case <-machine.Done():
		case <-time.After(2 * time.Second):
		}
	}
	return status, errors.Join(machine.Err(), err)
}

// showNews prints what an enclave's log has beyond the part that has been shown, and returns the whole.
func showNews(p pool.Pool, enclave uint64, shown []byte) []byte {
	whole, err := p.Log(enclave)
	if err != nil {
		log.Printf("cannot read the log: %v", err)
		return shown
	}
	_, _ = os.Stderr.Write(bytes.TrimPrefix(whole, shown))
	return whole
}

func showExits(p pool.Pool, enclave uint64) {
	state, err := p.State()
	if err != nil {
		log.Printf("cannot count the exits: %v", err)
	}
	for i := range state.Enclaves {
		if info := &state.Enclaves[i]; info.ID == enclave {
			log.Printf("exits, in the order of abi.Exit*: %v", info.Exits[:abi.ExitOther+1])
		}
	}
}
