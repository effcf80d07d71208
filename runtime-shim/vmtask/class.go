package vmtask

import (
	"fmt"

	"github.com/containerd/errdefs"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/runtime-shim/bundle"
)

func (s *Service) class() string {
	if s.node.Secure {
		return "hafnium"
	}
	return "palacios"
}

// checkClass refuses what only the other class has. A bad policy is refused here, before a guest boots to do so.
func (s *Service) checkClass(b *bundle.Bundle) error {
	text, hasPolicy := b.Spec.Annotations[policy.Annotation]
	switch {
	case s.node.Secure && b.HasXemem():
		return fmt.Errorf("a hafnium VM shares no memory, so it cannot have XEMEM: remove skerry.io/xemem and the group, "+
			"or use the palacios class: %w", errdefs.ErrNotImplemented)
	case !hasPolicy:
		return nil
	case !s.node.Secure:
		return fmt.Errorf("a palacios VM enforces no policy: use the hafnium class, or remove %s: %w", policy.Annotation, errdefs.ErrNotImplemented)
	}
	if _, _, err := policy.Parse([]byte(text)); err != nil {
		return fmt.Errorf("the annotation %s: %w: %w", policy.Annotation, err, errdefs.ErrInvalidArgument)
	}
	return nil
}
