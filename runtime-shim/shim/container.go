package shim

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	eventtypes "github.com/containerd/containerd/api/events"
	task "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/containerd/v2/core/runtime"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/shim"
	"github.com/containerd/log"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/handoff"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/vmtask"
)

// stderrPatience bounds how long a reader that has stalled can delay the report of a crash.
const stderrPatience = 2 * time.Second

// container is one that runs in an enclave. The fields above mu do not change once it is created.
type container struct {
	id, namespace  string
	publisher      events.Publisher
	claim          grant.Claim
	terminationLog string
	pid            uint32
	enclave        pool.Enclave
	cpus           []uint32
	proxies        *handoff.Server

	mu     sync.Mutex
	stderr *os.File         // Guarded by mu.
	final  *abi.EnclaveInfo // Set when the enclave has ended. Guarded by mu.
}

// holdStderr keeps the container's standard error open past its exit, for the reason of a crash.
// It must run before the program does, while the descriptor is still the shim's own pipe.
func (c *container) holdStderr(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// runc's service shuts a terminal at the moment of exit, so only a pipe is of use.
	if stat, err := os.Stat(path); err == nil && stat.Mode().Type() == os.ModeNamedPipe && c.stderr == nil && c.final == nil {
		c.stderr, _ = os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK, 0)
	}
}

func (c *container) hasEnded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.final != nil
}

// info describes the enclave as it is, or as it was at its end.
func (c *container) info() (abi.EnclaveInfo, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.final != nil {
		return *c.final, nil
	}
	return c.enclave.Info()
}

// exited turns the proxy's exit status into the container's. Every path that reports the exit calls
// it first, and it returns only when the enclave has ended.
func (c *container) exited(status uint32) uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.final == nil {
		c.end()
	}
	// The proxy can exit just before the module kills it. A crash is no success even then.
	if crashed := c.final.Reason[0] != 0; crashed && status == 0 {
		return vmtask.KilledStatus
	}
	return status
}

// end gives the enclave back, and tells why its program died if the enclave was the cause.
// The caller holds mu.
func (c *container) end() {
	info, err := c.enclave.Info()
	// Statistics keep the enclave's time, but its memory is the container's no more.
	info.BlockCount = 0
	c.final = &info
	err = errors.Join(err, c.proxies.Close(), c.enclave.Close())

	if info.OOMKills > 0 {
		ctx := namespaces.WithNamespace(context.Background(), c.namespace)
		err = errors.Join(err, c.publisher.Publish(ctx, runtime.TaskOOMEventTopic, &eventtypes.TaskOOM{ContainerID: c.id}))
	}
	if reason := unix.ByteSliceToString(info.Reason[:]); reason != "" {
		log.L.WithField("id", c.id).WithField("reason", reason).Error("the enclave crashed")
		err = errors.Join(err, c.tell("skerry: the enclave crashed: "+reason+" (see `skerry log "+c.id+"` on the node)\n"))
	}
	if c.stderr != nil {
		err = errors.Join(err, c.stderr.Close())
	}
	if err != nil {
		log.L.WithField("id", c.id).WithError(err).Warn("trouble while ending the enclave")
	}
}

// tell writes where the container's owner will look.
func (c *container) tell(message string) (err error) {
	if c.stderr != nil {
		if err = c.stderr.SetWriteDeadline(time.Now().Add(stderrPatience)); err == nil {
			_, err = c.stderr.WriteString(message)
		}
	}
	return errors.Join(err, bundle.AddTerminationMessage(c.terminationLog, message))
}

// endAtExit frees the enclave as soon as its first process exits, even while containerd is away.
func (s *service) endAtExit(c *container) {
	// Wait fails only if the container is deleted already.
	response, _ := s.runcService.Wait(context.Background(), &task.WaitRequest{ID: c.id})
	c.exited(response.GetExitStatus())
}

// exitGate sees the events of runc's service before containerd does.
type exitGate struct {
	shim.Publisher
	service *service
}

func (g exitGate) Publish(ctx context.Context, topic string, event events.Event) error {
	if exit, ok := event.(*eventtypes.TaskExit); ok {
		if c := g.service.container(exit.ContainerID); c != nil && exit.Pid == c.pid {
			exit.ExitStatus = c.exited(exit.ExitStatus)
		} else if c != nil {
			c.proxies.Forget(int(exit.Pid))
		}
	}
	return g.Publisher.Publish(ctx, topic, event)
}
