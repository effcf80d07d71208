package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"skerry.io/skerry/distro/door"
)

// supervisorLog stays empty while all is well.
const supervisorLog = "supervisor.log"

func superviseCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "supervise",
		Short:  "The process that 'dev up' leaves behind",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			c, err := storedCluster()
			if err != nil {
				return err
			}
			return c.supervise()
		},
	}
}

// startSupervisor starts the supervisor in a new network namespace. A user who
// is not root gets a user namespace as well, to be root of that network.
func (c *cluster) startSupervisor() (*os.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := exec.Command(self, "dev", "supervise")
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		command.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		command.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := startLogged(command, c.path(supervisorLog)); err != nil {
		return nil, fmt.Errorf("cannot create the cluster's network namespace: %w; run as root, or allow unprivileged user namespaces", err)
	}
	return command.Process, nil
}

func startLogged(command *exec.Cmd, logPath string) error {
	output, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	return command.Start()
}

// supervisor owns the cluster's processes, which all end when it does.
type supervisor struct {
	stopping context.Context
	children sync.WaitGroup
}

func (c *cluster) supervise() error {
	// A child's parent-death signal is tied to the thread that started it.
	runtime.LockOSThread()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	lock, err := claim(c.path(supervisorLock))
	if err != nil {
		return err
	}
	defer lock.Close()
	// Signals stay caught until the children are gone: "dev down" keeps sending them.
	ctx, killChildren := context.WithCancel(ctx)
	s := &supervisor{stopping: ctx}
	defer s.children.Wait()
	defer killChildren()

	if err := c.setUpNetwork(); err != nil {
		return err
	}
	uplink, err := c.holdUplinkPipe()
	if err != nil {
		return err
	}
	defer uplink.Close()
	for _, n := range c.nodes() {
		alive, err := s.start(n.path(""), n.qemuArgs())
		if err != nil {
			return err
		}
		if err := n.relayDoor(alive); err != nil {
			return err
		}
	}
	if c.Spec.Kubernetes {
		if err := s.startControlPlane(c); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

// start runs a program in dir, where its log goes too. The context ends with the program.
func (s *supervisor) start(dir string, args []string) (context.Context, error) {
	path, err := findTool(args[0])
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(s.stopping, path, args[1:]...)
	command.Dir = dir
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	logPath := filepath.Join(dir, filepath.Base(args[0])+".log")
	if err := startLogged(command, logPath); err != nil {
		return nil, err
	}
	alive, ended := context.WithCancel(s.stopping)
	s.children.Go(func() {
		defer ended()
		_ = command.Wait()
		if s.stopping.Err() == nil {
			log.Printf("%s ended (%s); %s ends with:\n%s", args[0], command.ProcessState, logPath, tail(logPath, 5))
		}
	})
	return alive, nil
}

// relayDoor makes the node's door reachable from outside the namespace, for as
// long as the node is alive.
func (n node) relayDoor(alive context.Context) error {
	listener, err := net.Listen("unix", n.path(doorSocket))
	if err != nil {
		return err
	}
	context.AfterFunc(alive, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				go relay(alive, client, netip.AddrPortFrom(n.address(), door.Port))
			}
		}
	}()
	return nil
}

func relay(alive context.Context, client net.Conn, address netip.AddrPort) {
	defer client.Close()
	// The probes end the sessions of a node that has hung.
	dialer := net.Dialer{
		Timeout:         30 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 8},
	}
	server, err := dialer.DialContext(alive, "tcp", address.String())
	if err != nil {
		return
	}
	defer context.AfterFunc(alive, func() { _ = server.Close() })()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
