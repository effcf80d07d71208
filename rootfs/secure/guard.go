// Package secure stands between the node and the agent of a secure guest. It records what runs, and under a
// policy it refuses all else. It then builds each request anew, so a field that it does not know never arrives.
package secure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/containerd/errdefs"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/report"
)

// Guard serves the agent's protocol. It does not embed the agent: each new call needs a rule here.
type Guard struct {
	Agent   protocol.AgentServiceService
	Witness *Witness
	// Program is the agent's path, and StateDir a folder for the guard.
	Program, StateDir string

	// setup is held during the calls that make or remove things, or that must precede those.
	setup   sync.Mutex
	decided bool     // The first event is recorded. Guarded by setup.
	begun   bool     // A container has been admitted. Guarded by setup.
	shm     []string // The options that the node has asked for. Guarded by setup.

	mu         sync.Mutex
	policy     *policy.Policy // Nil if the guest is unrestricted. Changed with both locks held.
	containers map[string]*admitted
}

// admitted is a container. Without a policy, it has only a desk.
type admitted struct {
	desk    *desk
	rules   *policy.Container
	process *protocol.Process
}

func denied(format string, args ...any) error {
	return errdefs.ErrPermissionDenied.WithMessage(policy.Refusal + fmt.Sprintf(format, args...))
}

// SetPolicy takes the policy once, before the sandbox is made.
func (g *Guard) SetPolicy(_ context.Context, r *protocol.SetPolicyRequest) (*emptypb.Empty, error) {
	g.setup.Lock()
	defer g.setup.Unlock()
	if g.decided {
		return nil, errdefs.ErrFailedPrecondition.WithMessage("a guest's policy cannot change; make a new pod")
	}
	parsed, digest, err := policy.Parse([]byte(r.Policy))
	if err != nil {
		return nil, errdefs.ErrInvalidArgument.WithMessage(err.Error())
	}
	if err := g.Witness.record(report.PolicyEvent(digest)); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.decided, g.policy = true, parsed
	return &emptypb.Empty{}, nil
}

// CreateSandbox makes a guest that has no policy yet unrestricted.
func (g *Guard) CreateSandbox(ctx context.Context, r *protocol.CreateSandboxRequest) (*emptypb.Empty, error) {
	g.setup.Lock()
	defer g.setup.Unlock()
	if !g.decided {
		if err := g.Witness.record(report.Unrestricted); err != nil {
			return nil, err
		}
		g.decided = true
	}
	if g.policy != nil {
		g.shm = optionsAt(r.Storages, protocol.ShmDir)
		// Or the node could make a volume a link to any folder of the guest.
		r = &protocol.CreateSandboxRequest{Hostname: r.Hostname, Storages: []*protocol.Storage{protocol.SharedFolder("nosymfollow", "nosuid")}}
	}
	return g.Agent.CreateSandbox(ctx, r)
}

// CreateContainer records a container before any of it runs.
func (g *Guard) CreateContainer(ctx context.Context, r *protocol.CreateContainerRequest) (_ *emptypb.Empty, err error) {
	g.setup.Lock()
	defer g.setup.Unlock()
	if !g.decided || r.OCI == nil || !policy.IsName(r.ContainerId) {
		return nil, errdefs.ErrInvalidArgument.WithMessage("a container needs a sandbox, a specification and a plain id")
	}
	image := &protocol.Storage{}
	if index := slices.IndexFunc(r.Storages, (*protocol.Storage).IsVerified); index >= 0 {
		image = r.Storages[index]
	}
	root, err := image.Root()
	if err != nil {
		return nil, errdefs.ErrInvalidArgument.WithMessage("a container of a secure guest needs a verified root: " + err.Error())
	}
	name, c := r.OCI.Annotations[protocol.NameAnnotation], &admitted{}
	if g.policy != nil {
		if c.rules = g.policy.Container(name); c.rules == nil {
			return nil, denied("a container named %q: write the policy from this pod's YAML", name)
		}
		name = c.rules.Name
		if r, err = g.rebuild(r, c.rules, image); err != nil {
			return nil, err
		}
		c.process = r.OCI.Process
	}
	name, g.begun = cmp.Or(name, "main"), true
	if err := g.Witness.record(report.ContainerEvent(name, root)); err != nil {
		return nil, err
	}
	if c.desk, err = g.Witness.openDesk(g.StateDir, name); err != nil {
		return nil, err
	}
	r.OCI.Mounts = append(r.OCI.Mounts, c.desk.mounts(g.Program)...)
	if _, err := g.Agent.CreateContainer(ctx, r); err != nil {
		return nil, errors.Join(err, c.desk.close())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.containers == nil {
		g.containers = map[string]*admitted{}
	}
	g.containers[r.ContainerId] = c
	return &emptypb.Empty{}, nil
}

// RemoveContainer is always allowed: the node could end the whole guest.
func (g *Guard) RemoveContainer(ctx context.Context, r *protocol.RemoveContainerRequest) (*emptypb.Empty, error) {
	c, _, err := g.find(r.ContainerId)
	if err != nil {
		return nil, err
	}
	if _, err := g.Agent.RemoveContainer(ctx, r); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.containers[r.ContainerId] == c {
		delete(g.containers, r.ContainerId)
	}
	return &emptypb.Empty{}, c.desk.close()
}

// DestroySandbox leaves the policy and the events as they are.
func (g *Guard) DestroySandbox(ctx context.Context, r *protocol.DestroySandboxRequest) (*emptypb.Empty, error) {
	g.setup.Lock()
	defer g.setup.Unlock()
	_, err := g.Agent.DestroySandbox(ctx, r)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.containers {
		err = errors.Join(err, c.desk.close())
	}
	clear(g.containers)
	return &emptypb.Empty{}, err
}

func (g *Guard) find(id string) (*admitted, policy.Allow, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c := g.containers[id]; c != nil {
		return c, g.allow(), nil
	}
	return nil, policy.Allow{}, errdefs.ErrNotFound.WithMessage(fmt.Sprintf("the guest has no container %q", id))
}

// allow needs mu.
func (g *Guard) allow() policy.Allow {
	if g.policy == nil {
		return policy.Allow{Exec: true, Logs: true, Stdin: true}
	}
	return g.policy.Allow
}

// AllowsForward tells whether the node may reach the guest's localhost.
func (g *Guard) AllowsForward() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Before the first container, a policy may still be on its way.
	return len(g.containers) > 0 && g.allow().Exec
}
