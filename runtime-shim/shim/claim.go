package shim

import (
	"context"

	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/grant"
)

var errNotInPod = bundle.NotInPod("kitten")

// claimOf returns the container's claim on the pool. It returns none for a container that belongs on
// Linux: a pod's sandbox, and its containers without a grant.
func (s *service) claimOf(ctx context.Context, id string, b *bundle.Bundle, cri bundle.CRI, inPod bool) (grant.Claim, error) {
	guarded := b.RemoveGuard()
	if !inPod {
		size, err := grant.DefaultSize.With(b.Spec.Linux.Resources)
		return grant.ForRun(size, s.node.kubelet), err
	}
	if cri.IsSandbox {
		return nil, s.admitSandbox(ctx, id, cri)
	}

	// The pod is that of the sandbox that this shim runs, whatever else the container says.
	s.mu.Lock()
	name, found := s.sandboxes[cri.SandboxID]
	s.mu.Unlock()
	if !found {
		return nil, errNotInPod
	}
	pod, err := s.node.kubelet.Pod(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case pod[cri.ContainerName] != nil:
		return grant.ForPod(*pod[cri.ContainerName])
	case guarded:
		return nil, grant.Unrecorded(cri.ContainerName)
	}
	return nil, pod.Check()
}

// admitSandbox refuses a pod before any of its containers has run.
func (s *service) admitSandbox(ctx context.Context, id string, cri bundle.CRI) error {
	if cri.SandboxID != id {
		return errNotInPod
	}
	name := grant.PodName{Namespace: cri.PodNamespace, Name: cri.PodName, UID: cri.PodUID}
	pod, err := s.node.kubelet.Pod(ctx, name)
	if err != nil {
		return err
	}
	if err := pod.Check(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sandboxes[id] = name
	return nil
}
