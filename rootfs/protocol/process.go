package protocol

import "github.com/opencontainers/runtime-spec/specs-go"

// FromProcess converts a container's process, or an exec's.
func FromProcess(p *specs.Process) *Process {
	process := &Process{
		Terminal: p.Terminal,
		User:     &User{UID: p.User.UID, GID: p.User.GID, AdditionalGids: p.User.AdditionalGids},
		Args:     p.Args,
		Env:      p.Env,
		Cwd:      p.Cwd,
		Rlimits: each(p.Rlimits, func(r specs.POSIXRlimit) *POSIXRlimit {
			return &POSIXRlimit{Type: r.Type, Hard: r.Hard, Soft: r.Soft}
		}),
		NoNewPrivileges: p.NoNewPrivileges,
	}
	if size := p.ConsoleSize; size != nil {
		process.ConsoleSize = &Box{Height: uint32(size.Height), Width: uint32(size.Width)}
	}
	if c := p.Capabilities; c != nil {
		process.Capabilities = &LinuxCapabilities{
			Bounding: c.Bounding, Effective: c.Effective, Inheritable: c.Inheritable, Permitted: c.Permitted, Ambient: c.Ambient,
		}
	}
	return process
}

// OCI undoes FromProcess.
func (p *Process) OCI() *specs.Process {
	user := p.GetUser()
	process := &specs.Process{
		Terminal: p.GetTerminal(),
		User:     specs.User{UID: user.GetUID(), GID: user.GetGID(), AdditionalGids: user.GetAdditionalGids()},
		Args:     p.GetArgs(),
		Env:      p.GetEnv(),
		Cwd:      p.GetCwd(),
		Rlimits: each(p.GetRlimits(), func(r *POSIXRlimit) specs.POSIXRlimit {
			return specs.POSIXRlimit{Type: r.Type, Hard: r.Hard, Soft: r.Soft}
		}),
		NoNewPrivileges: p.GetNoNewPrivileges(),
	}
	if size := p.GetConsoleSize(); size != nil {
		process.ConsoleSize = &specs.Box{Height: uint(size.Height), Width: uint(size.Width)}
	}
	if c := p.GetCapabilities(); c != nil {
		process.Capabilities = &specs.LinuxCapabilities{
			Bounding: c.Bounding, Effective: c.Effective, Inheritable: c.Inheritable, Permitted: c.Permitted, Ambient: c.Ambient,
		}
	}
	return process
}
