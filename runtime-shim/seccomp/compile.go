package seccomp

import (
	"fmt"
	"math"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/arch"
)

// maxLength leaves the proxy room, within Linux's limit, for instructions of its own.
const maxLength = 4000

// Offsets in Linux's struct seccomp_data.
const (
	numberOffset    = 0
	archOffset      = 4
	argumentsOffset = 16
)

// Numbers from here on belong to another ABI (x32), which must not slip past a list of denied calls.
const firstForeignNumber = 0x4000_0000

type code = []bpf.Instruction

// A span gives one decision to the call numbers from its first up to that of the next span.
type span struct {
	first uint32
	decision
}

// Compile returns the filter for a profile, or nothing if there is no profile. The co-kernel runs
// the filter on every call, so it finds the call by binary search.
func Compile(profile *specs.LinuxSeccomp) ([]abi.FilterInstruction, error) {
	if profile == nil || (profile.DefaultAction == "" && len(profile.Syscalls) == 0) {
		return nil, nil
	}
	p, err := resolve(profile)
	if err != nil {
		return nil, fmt.Errorf("cannot use the seccomp profile: %w", err)
	}
	program := append(code{
		load(archOffset),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch.Audit, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_THREAD},
		load(numberOffset),
	}, search(p.spans())...)
	if len(program) > maxLength {
		return nil, fmt.Errorf("cannot use the seccomp profile: it needs %d instructions, and the limit is %d: use fewer conditions on arguments", len(program), maxLength)
	}
	raw, err := bpf.Assemble(program)
	if err != nil {
		return nil, err
	}
	filter := make([]abi.FilterInstruction, len(raw))
	for i, instruction := range raw {
		filter[i] = abi.FilterInstruction{Code: instruction.Op, IfTrue: instruction.Jt, IfFalse: instruction.Jf, Operand: instruction.K}
	}
	return filter, nil
}

// spans covers every call number, and merges neighbours that have the same plain verdict.
func (p policy) spans() []span {
	var spans []span
	for number, d := range p.known {
		spans = append(spans, span{uint32(number), d})
	}
	spans = append(spans,
		span{uint32(len(p.known)), decision{fallback: p.newer}},
		span{firstForeignNumber, decision{fallback: notImplemented}})
	return slices.CompactFunc(spans, func(a, b span) bool {
		return len(a.rules) == 0 && len(b.rules) == 0 && a.fallback == b.fallback
	})
}

// search expects the call number in the accumulator.
func search(spans []span) code {
	if len(spans) == 1 {
		return spans[0].code()
	}
	middle := len(spans) / 2
	below, above := search(spans[:middle]), search(spans[middle:])
	test := bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: spans[middle].first}
	if len(below) <= math.MaxUint8 {
		test.SkipTrue = uint8(len(below))
		return slices.Concat(code{test}, below, above)
	}
	// Only an unconditional jump reaches that far.
	test.SkipFalse = 1
	return slices.Concat(code{test, bpf.Jump{Skip: uint32(len(below))}}, below, above)
}

func (d decision) code() code {
	var all code
	for _, r := range d.rules {
		// Built backwards, so that each condition knows how far it is to the next rule.
		rest := code{bpf.RetConstant{Val: r.verdict}}
		for _, condition := range slices.Backward(r.conditions) {
			rest = append(compare(condition, uint8(len(rest))), rest...)
		}
		all = append(all, rest...)
	}
	return append(all, bpf.RetConstant{Val: d.fallback})
}

// Each operator is one of BPF's tests, or the opposite of one.
var comparisons = map[specs.LinuxSeccompOperator]struct {
	test    bpf.JumpTest
	negated bool
}{
	specs.OpEqualTo:      {bpf.JumpEqual, false},
	specs.OpMaskedEqual:  {bpf.JumpEqual, false},
	specs.OpNotEqual:     {bpf.JumpEqual, true},
	specs.OpGreaterThan:  {bpf.JumpGreaterThan, false},
	specs.OpLessEqual:    {bpf.JumpGreaterThan, true},
	specs.OpGreaterEqual: {bpf.JumpGreaterOrEqual, false},
	specs.OpLessThan:     {bpf.JumpGreaterOrEqual, true},
}

// compare tests a 64-bit argument by halves. It falls through if the condition holds, and else
// skips so many further instructions.
func compare(condition specs.LinuxSeccompArg, skip uint8) code {
	comparison := comparisons[condition.Op]
	yes, no := uint8(0), skip
	if comparison.negated {
		yes, no = no, yes
	}
	// Both of our architectures are little-endian.
	offset := argumentsOffset + 8*uint32(condition.Index)
	low, high := code{load(offset)}, code{load(offset + 4)}
	value := condition.Value
	if condition.Op == specs.OpMaskedEqual {
		mask := condition.Value
		value = condition.ValueTwo & mask
		low = append(low, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(mask)})
		high = append(high, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(mask >> 32)})
	}
	low = append(low, bpf.JumpIf{Cond: comparison.test, Val: uint32(value), SkipTrue: yes, SkipFalse: no})
	pastLow := uint8(len(low))
	if comparison.test != bpf.JumpEqual {
		high = append(high, bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: uint32(value >> 32), SkipTrue: 1 + pastLow + yes})
	}
	high = append(high, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(value >> 32), SkipFalse: pastLow + no})
	return append(high, low...)
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
