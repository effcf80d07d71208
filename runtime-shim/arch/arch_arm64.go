package arch

import "golang.org/x/sys/unix"

const (
	// Audit identifies the architecture to a seccomp filter.
	Audit = unix.AUDIT_ARCH_AARCH64
	// ELFMachine identifies the architecture in an executable.
	ELFMachine = unix.EM_AARCH64
)

// BootArguments lists what the node's kernel command line must contain.
func BootArguments() []BootArgument { return nil }
