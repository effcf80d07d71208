package protocol

import "github.com/opencontainers/runtime-spec/specs-go"

func fromSeccomp(s *specs.LinuxSeccomp) *LinuxSeccomp {
	if s == nil {
		return nil
	}
	return &LinuxSeccomp{
		DefaultAction: string(s.DefaultAction),
		Architectures: retype[string](s.Architectures),
		Flags:         retype[string](s.Flags),
		Syscalls:      each(s.Syscalls, fromSyscall),
	}
}

func (s *LinuxSeccomp) oci() *specs.LinuxSeccomp {
	if s == nil {
		return nil
	}
	return &specs.LinuxSeccomp{
		DefaultAction: specs.LinuxSeccompAction(s.DefaultAction),
		Architectures: retype[specs.Arch](s.Architectures),
		Flags:         retype[specs.LinuxSeccompFlag](s.Flags),
		Syscalls:      each(s.Syscalls, (*LinuxSyscall).oci),
	}
}

func fromSyscall(s specs.LinuxSyscall) *LinuxSyscall {
	rule := &LinuxSyscall{
		Names:  s.Names,
		Action: string(s.Action),
		Args: each(s.Args, func(a specs.LinuxSeccompArg) *LinuxSeccompArg {
			return &LinuxSeccompArg{Index: uint64(a.Index), Value: a.Value, ValueTwo: a.ValueTwo, Op: string(a.Op)}
		}),
	}
	if s.ErrnoRet != nil {
		rule.Errnoret = new(uint32(*s.ErrnoRet))
	}
	return rule
}

func (s *LinuxSyscall) oci() specs.LinuxSyscall {
	rule := specs.LinuxSyscall{
		Names:  s.Names,
		Action: specs.LinuxSeccompAction(s.Action),
		Args: each(s.Args, func(a *LinuxSeccompArg) specs.LinuxSeccompArg {
			return specs.LinuxSeccompArg{Index: uint(a.Index), Value: a.Value, ValueTwo: a.ValueTwo, Op: specs.LinuxSeccompOperator(a.Op)}
		}),
	}
	if s.Errnoret != nil {
		rule.ErrnoRet = new(uint(*s.Errnoret))
	}
	return rule
}
