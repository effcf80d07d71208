//go:build e2e

package bench

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

// forBothClasses gives the two the same boot.
func forBothClasses(t *testing.T, report *Report, flags []string, take func(trial)) {
	n := h.Up(t, append([]string{"--no-kubernetes"}, flags...)...)
	n.Load(h.Programs)
	for _, class := range []h.Runtime{h.Hafnium, h.Palacios} {
		t.Run(string(class), func(t *testing.T) {
			take(trial{session{side{name: string(class)}, t, n.For(t), report}, ours{n.For(t), class}})
		})
	}
}

func TestCompareHafniumWithPalacios(t *testing.T) {
	if h.Arch() != "arm64" {
		t.Skip("secure VMs are for arm64")
	}
	h.MultiplyPatience(t, 5)
	report := NewSecureReport(describeMachine())
	forBothClasses(t, report, nil, func(r trial) {
		r.record(warm(r.timeStarts("4"), 1), "")
		r.throughput()
		r.exitsPerTick()
		if r.name == Hafnium {
			r.rates("donation", "donated", `skerry log start`)
			r.rates("wipe", "wiped", `dmesg`)
		}
	})
	marks := h.NewMarks(t)
	forBothClasses(t, report, marks.Flags(), func(r trial) {
		r.countInstructions(marks, "instructions-stream", h.Programs, "export OMP_NUM_THREADS=1", "command 'stream 4000000 6 >/dev/null 2>&1'")
		// Ranks and threads that wait for each other spin, for as long as the emulator happens to take.
		const oneRank = `cd /tmp; export OMPI_MCA_ess_singleton_isolated=1
			{ head -n 11 /workloads/hpccinf.txt; echo 1 column; tail -n +13 /workloads/hpccinf.txt; } >hpccinf.txt`
		r.countInstructions(marks, "instructions-hpcc", "mpi", oneRank, "command 'hpcc && grep -q ^Success=1 hpccoutf.txt'")
	})
	conclude(t, report, "bench-secure.json")
}

// exitsPerTick is a ratio, because the emulator's speed decides how many ticks a guest gets.
func (r trial) exitsPerTick() {
	guest := r.launch(h.Programs, `probe spin & first=$!; probe spin >/dev/null & sleep 25; kill $first $!`)
	guest.Await("ready")
	time.Sleep(3 * time.Second)
	for range 3 {
		before := r.node.OnlyEnclave().Exits
		time.Sleep(5 * time.Second)
		after, all := r.node.OnlyEnclave().Exits, 0
		for reason := range after {
			all += after[reason] - before[reason]
		}
		r.record(fmt.Sprintf("exits-per-tick %.2f\n", float64(all)/float64(after["timer"]-before["timer"])), "")
	}
	guest.Output()
}

// rates reads the lines in which the co-kernel or the module has timed its work.
func (r trial) rates(row, verb, script string) {
	var lines strings.Builder
	for _, match := range regexp.MustCompile(verb+` (\d+) MiB in (\d+) us`).FindAllStringSubmatch(r.node.Sh(script), -1) {
		fmt.Fprintln(&lines, row, h.Decode[float64](r.t, match[1])*h.MiB/h.Decode[float64](r.t, match[2]))
	}
	r.record(lines.String(), "")
}
