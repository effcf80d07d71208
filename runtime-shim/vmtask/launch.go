package vmtask

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	eventtypes "github.com/containerd/containerd/api/events"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/guestspec"
)

// launch starts the container's first process, and before that the guest if the container owns it.
func (c *container) launch() error {
	g := c.guest
	if c.ownsGuest() {
		// Until the program runs, ending the VM is the only way to kill it.
		defer context.AfterFunc(c.first.killed, func() { g.end(nil) })()
		if err := c.boot(); err != nil {
			return err
		}
	}
	if !c.isSandbox() {
		if err := g.launch(c); err != nil {
			return err
		}
	}
	return c.Started(c.first.killed, int(g.pid))
}

func (c *container) boot() error {
	g := c.guest
	request, err := guestspec.CreateSandbox(c.ID, &c.Bundle.Spec)
	if err != nil {
		return err
	}
	agent, err := g.machine.Boot(g.life)
	if err != nil {
		if g.life.Err() != nil {
			return g.gone()
		}
		return err
	}
	g.agent = agent
	go c.service.watchMemory(g)
	if g.policy != "" {
		if err := tell(g, "SetPolicy", g.agent.SetPolicy, &protocol.SetPolicyRequest{Policy: g.policy}); err != nil {
			return err
		}
	}
	return tell(g, "CreateSandbox", g.agent.CreateSandbox, request)
}

// launch runs a container in the guest. The sandbox's pause process runs there only to hold a pid namespace
// that the pod shares, because starting a container is costly.
func (g *guest) launch(c *container) error {
	g.launching.Lock()
	defer g.launching.Unlock()
	if c.request.SandboxPidns && !g.hasPause {
		if g.launched {
			// The pod does not share its pids, so this container wants those of one neighbour.
			return guestspec.Unsupported("joining another container's pid namespace", "leave out --target, or set shareProcessNamespace on the pod")
		}
		if err := g.start(g.owner); err != nil {
			g.end(fmt.Errorf("cannot start the pod's pause process: %w", err))
			return g.gone()
		}
		g.hasPause = true
		go g.watchPause()
	}
	return g.start(c)
}

// start is called with launching held.
func (g *guest) start(c *container) error {
	if !g.launched {
		// The pod's sysctls are in the sandbox's specification, and hold for all its containers.
		sysctls := map[string]string{}
		maps.Copy(sysctls, g.owner.request.OCI.Linux.Sysctl)
		maps.Copy(sysctls, c.request.OCI.Linux.Sysctl)
		c.request.OCI.Linux.Sysctl = sysctls
	}
	if err := tell(g, "CreateContainer", g.agent.CreateContainer, c.request); err != nil {
		return err
	}
	c.inGuest.Store(true)
	if err := tell(g, "StartContainer", g.agent.StartContainer, &protocol.StartContainerRequest{ContainerId: c.ID}); err != nil {
		return err
	}
	g.launched = true
	return nil
}

// watchPause ends a pod whose pid namespace has died, so that the kubelet makes it anew.
func (g *guest) watchPause() {
	if _, err := g.agent.WaitProcess(g.life, &protocol.WaitProcessRequest{ContainerId: g.id, ExecId: g.id}); err != nil {
		g.fail(err)
	}
	g.end(errors.New("the pod's pause process has exited"))
}

// oomInterval keeps a guest that answers at once from occupying a CPU of the node.
const oomInterval = 100 * time.Millisecond

// watchMemory publishes each container's first kill for memory. The agent holds back that container's exit
// until we ask again, so the event comes first.
func (s *Service) watchMemory(g *guest) {
	for ; g.life.Err() == nil; time.Sleep(oomInterval) {
		event, err := g.agent.GetOOMEvent(g.life, &protocol.GetOOMEventRequest{})
		if err != nil {
			g.fail(err)
		} else if c, err := s.container(event.ContainerId); err == nil && c.guest == g && !c.toldOOM.Swap(true) {
			s.publish(&eventtypes.TaskOOM{ContainerID: c.ID})
		}
	}
}
