package protocol

import "github.com/opencontainers/runtime-spec/specs-go"

// fromHooks keeps the hooks that run inside the container.
func fromHooks(hooks *specs.Hooks) *Hooks {
	if hooks == nil || len(hooks.StartContainer) == 0 {
		return nil
	}
	return &Hooks{StartContainer: each(hooks.StartContainer, func(h specs.Hook) *Hook {
		return &Hook{Path: h.Path, Args: h.Args, Env: h.Env, Timeout: int64(required(h.Timeout, 0))}
	})}
}

func (hooks *Hooks) oci() *specs.Hooks {
	if hooks == nil {
		return nil
	}
	return &specs.Hooks{StartContainer: each(hooks.StartContainer, func(h *Hook) specs.Hook {
		return specs.Hook{Path: h.Path, Args: h.Args, Env: h.Env, Timeout: optional(int(h.Timeout), 0)}
	})}
}
