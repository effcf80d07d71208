// Command enclave runs a program as PID 1 in an enclave, or on Linux for comparison. It stands in
// for containerd and the shim on the small node, which has neither. SIGTERM kills the program.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/handoff"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/tests/programs/claim"
)

// Where the proxy looks for the shim.
const socketPath = "/dev/.skerry/socket"

var (
	onLinux   = flag.Bool("linux", false, "run on Linux")
	withStdin = flag.Bool("stdin", false, "pass the standard input on")
	cores     = flag.Int("cores", 1, "cores of the enclave")
	blocks    = flag.Int("blocks", 2, "memory blocks of the enclave")
	imagePath = flag.String("image", pool.ImagePath, "the co-kernel")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP)
	run := runInEnclave
	if *onLinux {
		run = runOnLinux
	}
	err := run(ctx, flag.Args())
	stop()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			os.Exit(128 + int(status.Signal()))
		}
		os.Exit(exit.ExitCode())
	} else if err != nil {
		log.Fatal(err)
	}
}

func asInit(ctx context.Context, program string, args []string) *exec.Cmd {
	// As in a container, /proc must show the new namespace's pids.
	const start = `mount -t proc proc /proc && exec "$0" "$@"`
	command := exec.CommandContext(ctx, "sh", append([]string{"-c", start, program}, args...)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if *withStdin {
		command.Stdin = os.Stdin
	}
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	return command
}

func runOnLinux(ctx context.Context, args []string) error {
	return asInit(ctx, args[0], args[1:]).Run()
}

func runInEnclave(ctx context.Context, args []string) error {
	p, err := pool.Open(pool.DevicePath)
	if err != nil {
		return err
	}
	defer p.Close()
	request, err := claim.Request(p, *imagePath, *cores, *blocks)
	if err != nil {
		return err
	}
	enclave, err := p.Create(request)
	if err != nil {
		return err
	}
	ending := sync.OnceValue(time.Now)
	context.AfterFunc(ctx, func() { ending() })
	err = runProxy(ctx, enclave, args)
	info, infoErr := enclave.Info()
	if infoErr == nil && info.State == abi.EnclaveCrashed {
		log.Printf("the enclave crashed: %s", info.Reason[:max(0, slices.Index(info.Reason[:], 0))])
	}
	return errors.Join(err, infoErr, release(p, enclave, info.ID, ending()))
}

func runProxy(ctx context.Context, enclave pool.Enclave, args []string) error {
	// An earlier run's proxy has connected by now.
	_ = os.Remove(socketPath)
	server, err := handoff.Listen(socketPath)
	if err != nil {
		return err
	}
	defer server.Close()
	go server.Serve(enclave.NewProcess)
	proxy := asInit(ctx, pool.ProxyPath, args)
	err = server.Admit(func() (int, error) {
		if err := proxy.Start(); err != nil {
			return 0, err
		}
		return proxy.Process.Pid, nil
	})
	if err != nil {
		return err
	}
	return proxy.Wait()
}

// release ends the enclave, and says how long after start its cores came back or were given up.
func release(p pool.Pool, enclave pool.Enclave, id uint64, start time.Time) error {
	if err := enclave.Close(); err != nil {
		return err
	}
	_, err := claim.Await(p, func(state pool.State) bool {
		return !slices.ContainsFunc(state.Cores, func(c abi.CoreInfo) bool {
			return c.Enclave == id && (c.State == abi.ResourceUsed || c.State == abi.ResourceReturning)
		})
	})
	if err == nil {
		log.Printf("released in %s", time.Since(start))
	}
	return err
}
