// Package seccomp compiles an OCI seccomp profile to classic BPF, with the meaning that runc gives it.
package seccomp

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/arch"
)

const (
	argumentCount  = 6
	notImplemented = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// A rule gives its verdict if all its conditions hold.
type rule struct {
	conditions []specs.LinuxSeccompArg
	verdict    uint32
}

// A decision is the verdict of the first rule that holds, or else the fallback.
type decision struct {
	rules    []rule
	fallback uint32
}

// policy is a profile with its names resolved.
type policy struct {
	// known has the decision for each call number, up to the highest that the profile names.
	known []decision
	// newer is the verdict for the calls beyond those.
	newer uint32
}

func resolve(profile *specs.LinuxSeccomp) (policy, error) {
	fallback, err := verdictOf(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return policy{}, err
	}
	p := policy{newer: fallback}
	numbers := arch.CallNumbers()
	for _, entry := range profile.Syscalls {
		verdict, err := verdictOf(entry.Action, entry.ErrnoRet)
		if err != nil {
			return policy{}, err
		}
		rules, err := rulesOf(entry.Args, verdict)
		if err != nil {
			return policy{}, err
		}
		for _, name := range entry.Names {
			// Profiles name the calls of every architecture.
			number, native := numbers[name]
			if !native {
				continue
			}
			for len(p.known) <= int(number) {
				p.known = append(p.known, decision{fallback: fallback})
			}
			// As in libseccomp, an entry that repeats the default is void, and the first entry
			// without conditions overrides all others.
			switch d := &p.known[number]; {
			case verdict == fallback || d.fallback != fallback:
			case len(rules) == 0:
				*d = decision{fallback: verdict}
			default:
				d.rules = append(d.rules, rules...)
			}
		}
	}
	// A C library falls back to an older call on ENOSYS, and gives up on any other error.
	if len(p.known) > 0 && denies(fallback) {
		p.newer = notImplemented
	}
	return p, nil
}

// rulesOf joins conditions with "and", or with "or" if two of them test the same argument.
func rulesOf(conditions []specs.LinuxSeccompArg, verdict uint32) ([]rule, error) {
	var (
		tested       [argumentCount]bool
		repeated     bool
		alternatives []rule
	)
	for i, condition := range conditions {
		if condition.Index >= argumentCount {
			return nil, fmt.Errorf("it tests argument %d: use an index from 0 to %d", condition.Index, argumentCount-1)
		}
		if _, known := comparisons[condition.Op]; !known {
			return nil, fmt.Errorf("it uses the unknown operator %q: use one from the OCI runtime specification", condition.Op)
		}
		repeated = repeated || tested[condition.Index]
		tested[condition.Index] = true
		alternatives = append(alternatives, rule{conditions[i : i+1], verdict})
	}
	if repeated || len(conditions) == 0 {
		return alternatives, nil
	}
	return []rule{{conditions, verdict}}, nil
}

func verdictOf(action specs.LinuxSeccompAction, errno *uint) (uint32, error) {
	data := uint32(unix.EPERM)
	if errno != nil {
		data = uint32(*errno & unix.SECCOMP_RET_DATA)
	}
	switch action {
	case specs.ActAllow:
		return unix.SECCOMP_RET_ALLOW, nil
	case specs.ActLog:
		return unix.SECCOMP_RET_LOG, nil
	case specs.ActTrace:
		return unix.SECCOMP_RET_TRACE | data, nil
	case specs.ActErrno:
		return unix.SECCOMP_RET_ERRNO | data, nil
	case specs.ActTrap:
		return unix.SECCOMP_RET_TRAP, nil
	case specs.ActKill, specs.ActKillThread:
		return unix.SECCOMP_RET_KILL_THREAD, nil
	case specs.ActKillProcess:
		return unix.SECCOMP_RET_KILL_PROCESS, nil
	case specs.ActNotify:
		return 0, fmt.Errorf("%s is not supported in an enclave, whose local calls never reach a listener on Linux: use another action", action)
	}
	return 0, fmt.Errorf("it uses the unknown action %q: use one from the OCI runtime specification", action)
}

func denies(verdict uint32) bool {
	action := verdict & unix.SECCOMP_RET_ACTION_FULL
	return action != unix.SECCOMP_RET_ALLOW && action != unix.SECCOMP_RET_LOG && action != unix.SECCOMP_RET_TRACE
}
