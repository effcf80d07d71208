package arch

import "golang.org/x/sys/unix"

const (
	// Audit identifies the architecture to a seccomp filter.
	Audit = unix.AUDIT_ARCH_X86_64
	// ELFMachine identifies the architecture in an executable.
	ELFMachine = unix.EM_X86_64
)

// BootArguments lists what the node's kernel command line must contain.
func BootArguments() []BootArgument {
	return []BootArgument{
		{Pattern: `memmap=(\S+,)?(4[Kk]|0x1000|4096)\$(0x0*8000|32[Kk])(,\S+)?`, Example: "memmap=4K$0x8000", Purpose: "reserves the page that enclave cores start from"},
		{Pattern: `no_ipi_broadcast=1`, Example: "no_ipi_broadcast=1", Purpose: "keeps Linux's broadcast interrupts off enclave cores"},
	}
}
