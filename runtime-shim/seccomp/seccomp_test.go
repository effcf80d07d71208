package seccomp

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/arch"
)

type arguments = [argumentCount]uint64

// machineFor loads the compiled profile into x/net/bpf's machine, which reads words as big-endian.
func machineFor(t *testing.T, profile *specs.LinuxSeccomp) func(audit, number uint32, args arguments) uint32 {
	t.Helper()
	filter, err := Compile(profile)
	require.NoError(t, err)
	var program code
	for _, i := range filter {
		program = append(program, bpf.RawInstruction{Op: i.Code, Jt: i.IfTrue, Jf: i.IfFalse, K: i.Operand}.Disassemble())
	}
	machine, err := bpf.NewVM(program)
	require.NoError(t, err)
	return func(audit, number uint32, args arguments) uint32 {
		words := []uint32{number, audit, 0, 0}
		for _, arg := range args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		data, err := binary.Append(nil, binary.BigEndian, words)
		require.NoError(t, err)
		verdict, err := machine.Run(data)
		require.NoError(t, err)
		return uint32(verdict)
	}
}

func holds(c specs.LinuxSeccompArg, args arguments) bool {
	arg := args[c.Index]
	return map[specs.LinuxSeccompOperator]bool{
		specs.OpEqualTo: arg == c.Value, specs.OpNotEqual: arg != c.Value,
		specs.OpLessThan: arg < c.Value, specs.OpLessEqual: arg <= c.Value,
		specs.OpGreaterThan: arg > c.Value, specs.OpGreaterEqual: arg >= c.Value,
		specs.OpMaskedEqual: arg&c.Value == c.ValueTwo&c.Value,
	}[c.Op]
}

// model reads the profile directly.
func model(profile *specs.LinuxSeccomp, numbers map[string]uint32, number uint32, args arguments) uint32 {
	fallback, _ := verdictOf(profile.DefaultAction, profile.DefaultErrnoRet)
	var matches []uint32
	highest := -1
	for _, entry := range profile.Syscalls {
		for _, name := range entry.Names {
			highest = max(highest, int(numbers[name]))
		}
		verdict, _ := verdictOf(entry.Action, entry.ErrnoRet)
		if verdict == fallback || !slices.Contains(entry.Names, arch.CallName(int(number))) {
			continue
		}
		if len(entry.Args) == 0 {
			return verdict
		}
		held, indexes := 0, map[uint]bool{}
		for _, condition := range entry.Args {
			indexes[condition.Index] = true
			if holds(condition, args) {
				held++
			}
		}
		if held == len(entry.Args) || (held > 0 && len(indexes) < len(entry.Args)) {
			matches = append(matches, verdict)
		}
	}
	permissive := slices.Contains([]specs.LinuxSeccompAction{specs.ActAllow, specs.ActLog, specs.ActTrace}, profile.DefaultAction)
	if highest >= 0 && int(number) > highest && !permissive {
		return unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	}
	return append(matches, fallback)[0]
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// value is drawn from so few halves that they often tie.
func value(random *rand.Rand) uint64 {
	halves := []uint64{0, 1, 2, 1 << 31, math.MaxUint32}
	return pick(random, halves...)<<32 | pick(random, halves...)
}

func randomProfile(random *rand.Rand, names []string) *specs.LinuxSeccomp {
	action := func() (specs.LinuxSeccompAction, *uint) {
		return pick(random, specs.ActAllow, specs.ActAllow, specs.ActErrno, specs.ActErrno, specs.ActKill,
			specs.ActKillProcess, specs.ActTrap, specs.ActLog, specs.ActTrace), pick(random, nil, new(uint(unix.EACCES)))
	}
	profile := &specs.LinuxSeccomp{}
	profile.DefaultAction, profile.DefaultErrnoRet = action()
	names = names[:pick(random, 3, 30, len(names))]
	for range random.IntN(60) {
		entry := specs.LinuxSyscall{Names: []string{pick(random, names...)}}
		entry.Action, entry.ErrnoRet = action()
		for range pick(random, 0, 1, 1, 2, 6) {
			operator := pick(random, specs.OpEqualTo, specs.OpNotEqual, specs.OpLessThan, specs.OpLessEqual,
				specs.OpGreaterThan, specs.OpGreaterEqual, specs.OpMaskedEqual)
			entry.Args = append(entry.Args, specs.LinuxSeccompArg{Index: random.UintN(argumentCount), Op: operator, Value: value(random), ValueTwo: value(random)})
		}
		for len(entry.Args) == 0 && random.IntN(4) > 0 {
			entry.Names = append(entry.Names, pick(random, names...))
		}
		profile.Syscalls = append(profile.Syscalls, entry)
	}
	return profile
}

func TestFilterAgreesWithTheModel(t *testing.T) {
	numbers := arch.CallNumbers()
	var names []string
	for name := range numbers {
		names = append(names, name)
	}
	slices.Sort(names)
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		profile := randomProfile(random, names)
		run := machineFor(t, profile)
		for range 400 {
			number := random.Uint32N(600)
			if len(profile.Syscalls) > 0 && random.IntN(4) > 0 {
				number = numbers[pick(random, profile.Syscalls...).Names[0]]
			}
			var args arguments
			for i := range args {
				args[i] = value(random)
			}
			require.Equal(t, model(profile, numbers, number, args), run(arch.Audit, number, args), "seed %d, call %d%x", seed, number, args)
		}
	}
}

func TestVerdictsAreThoseOfLinux(t *testing.T) {
	run := machineFor(t, &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{
		{Names: []string{"getpid", "a_call_of_another_architecture"}, Action: specs.ActErrno},
		{Names: []string{"uname"}, Action: specs.ActErrno, ErrnoRet: new(uint(13))},
		{Names: []string{"mmap"}, Action: specs.ActKillProcess},
	}})
	for number, want := range map[uint32]uint32{
		unix.SYS_GETPID: 0x5_0001, unix.SYS_UNAME: 0x5_000d, unix.SYS_MMAP: 0x8000_0000, unix.SYS_READ: 0x7fff_0000,
		unix.SYS_GETPID | firstForeignNumber: 0x5_0026,
	} {
		require.Equal(t, want, run(arch.Audit, number, arguments{}), "call %d", number)
	}
	require.EqualValues(t, unix.SECCOMP_RET_KILL_THREAD, run(unix.AUDIT_ARCH_I386, unix.SYS_READ, arguments{}))
}

func TestNoProfileGivesNoFilter(t *testing.T) {
	for _, profile := range []*specs.LinuxSeccomp{nil, {}} {
		filter, err := Compile(profile)
		require.NoError(t, err)
		require.Empty(t, filter)
	}
}

func TestUnusableProfilesAreRefused(t *testing.T) {
	condition := specs.LinuxSeccompArg{Op: specs.OpEqualTo}
	for want, entry := range map[string]specs.LinuxSyscall{
		"SCMP_ACT_NOTIFY is not supported": {Action: specs.ActNotify},
		"unknown action":                   {Action: "SCMP_ACT_SHRUG"},
		"unknown operator":                 {Action: specs.ActTrap, Args: []specs.LinuxSeccompArg{{Op: "NEAR"}}},
		"tests argument 6":                 {Action: specs.ActTrap, Args: []specs.LinuxSeccompArg{{Index: 6, Op: specs.OpEqualTo}}},
		"the limit is 4000":                {Action: specs.ActTrap, Args: slices.Repeat([]specs.LinuxSeccompArg{condition}, 900)},
	} {
		entry.Names = []string{"read"}
		_, err := Compile(&specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{entry}})
		require.ErrorContains(t, err, want)
	}
}
