//go:build e2e

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// side is one way to run a job. Each gets a fresh node whose CPUs 2 and 3 are for the job alone.
type side struct {
	name    string
	runtime h.Runtime
	boot    []string
	// oneCore and twoCores are the flags that place a container.
	oneCore, twoCores string
}

const tuning = "nohz_full=2,3 isolcpus=managed_irq,domain,2,3 rcu_nocbs=2,3 irqaffinity=0,1 transparent_hugepage=always"

// stockLinux returns the flags for a node that pays for no part of Skerry.
func stockLinux(flags ...string) []string {
	if h.Arch() == "arm64" {
		flags = append(flags, "--no-monitor")
	}
	return append(flags, "--pool-cores", "0")
}

var contestants = []side{
	{Kitten, h.Kitten, nil, "--cpus 1", "--cpus 2"},
	{DefaultLinux, h.Runc, stockLinux(), "--cpuset-cpus 3", "--cpuset-cpus 2,3"},
	{TunedLinux, h.Runc, stockLinux("--kernel-args", tuning), "--cpuset-cpus 3", "--cpuset-cpus 2,3"},
}

// session takes one side's samples.
type session struct {
	side
	t      *testing.T
	node   *h.Node
	report *Report
}

func TestCompareWithRunc(t *testing.T) {
	report := NewReport(describeMachine())
	for _, s := range contestants {
		t.Run(s.name, func(t *testing.T) {
			run := session{s, t, h.Up(t, append([]string{"--no-kubernetes"}, s.boot...)...), report}
			run.start()
			run.calls()
			run.processes()
			run.memory()
			run.mpi()
			run.noise()
			if s.runtime == h.Kitten {
				run.footprint()
			}
		})
	}
	conclude(t, report, "bench.json")
}

func conclude(t *testing.T, report *Report, file string) {
	fmt.Printf("\n%s\n%s\n", report.Machine, report.Table())
	missed := report.Missed()
	report.Rows = report.Measured()
	stored, err := json.MarshalIndent(report, "", "  ")
	if err == nil {
		err = os.WriteFile(h.Built(file), stored, 0o644)
	}
	if err := errors.Join(err, missed); err != nil {
		t.Error(err)
	}
}

func describeMachine() string {
	model := "an unknown processor"
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpus); match != nil {
		model = string(match[1])
	}
	return fmt.Sprintf("%s node under QEMU (TCG), on %d CPUs of %s", h.Arch(), runtime.NumCPU(), model)
}

func (s session) record(lines, suffix string) {
	s.t.Helper()
	if err := s.report.Add(s.name, lines, suffix); err != nil {
		s.t.Fatal(err)
	}
}

func (s session) measure(flags string, args ...string) string {
	s.t.Helper()
	return s.node.Output(s.runtime, h.Program(append([]string{"measure"}, args...)...).With(s.oneCore).With(flags))
}

// warm drops the first round, in which the emulator translates the code.
func warm(lines string, perRound int) string {
	all := strings.SplitAfter(lines, "\n")
	return strings.Join(all[min(perRound, len(all)):], "")
}

// start uses ctr, the thinnest client, so that the client's own time hides little of the runtime's.
// Every side's containerd and shim get the two CPUs that a node with a pool leaves them.
func (s session) start() {
	s.node.Load(h.Programs)
	s.node.Sh(`taskset -ap 3 "$(pidof containerd)"`)
	command := fmt.Sprintf("ctr --namespace k8s.io run --rm --seccomp --runtime %s %s start probe grant", s.runtime.Shim(), h.Programs.Reference())
	s.record(warm(s.node.Sh(`taskset 3 "$1" 10 start "$2"`, s.node.Upload("tests/bin/measure"), command), 1), "")
}

func (s session) calls() {
	s.record(warm(s.measure("--security-opt seccomp=unconfined", "10", "calls"), 2), "")
	s.record(warm(s.measure("", "10", "calls"), 2), "-filtered")
}

func (s session) processes() {
	s.record(warm(s.measure("", "6", "processes", "10"), 2), "")
	s.record(warm(s.measure("", "6", "hand-off", "500"), 1), "")
	s.record(warm(s.measure(s.twoCores, "6", "hand-off", "500"), 1), "-across")
}

func (s session) memory() {
	s.record(warm(s.measure("", "6", "touch", "256"), 1), "")
	// Linux does not spread threads over isolated CPUs by itself.
	stream := h.Program("stream", "4000000", "6").With(s.twoCores).With("--env OMP_PROC_BIND=true")
	r := s.node.Run(s.runtime, stream)
	h.Equal(s.t, "STREAM's check", r.Stdout, "2 threads, 4000000 elements, 0 wrong\n")
	s.record(warm(r.Stderr, 4), "")
}

func (s session) mpi() {
	for script, samples := range map[string]func(string) (string, error){"netpipe.sh": NetPIPESamples, "hpcc.sh": HPCCSamples} {
		job := h.Container{Image: "mpi", Command: []string{"/workloads/" + script}}
		lines, err := samples(s.node.Output(s.runtime, job.With(s.twoCores).With("--user nobody --workdir /tmp")))
		if err != nil {
			s.t.Fatal(err)
		}
		s.record(lines, "")
	}
}

func (s session) noise() {
	noisy := s.node.Exec("taskset", "3", "sh", "-c", h.NoisyNeighbour)
	noisy.Await("ready")
	s.record(s.measure("", "5", "detours", "2"), "")

	spinner, cpu := s.node.StartReady(s.runtime, h.Probe("spin").With(s.oneCore)), 3
	if s.runtime == h.Kitten {
		cpu = s.node.OnlyEnclave().Cores[0]
	}
	for range 3 {
		s.record(fmt.Sprintln("interrupts", s.node.Interrupts(10)[cpu]), "")
	}
	s.node.Sh(`touch /tmp/quiet`)
	s.node.Stop(spinner, "KILL")
	noisy.Output()
}

// footprint sets the co-kernel's own figure beside what a program finds, in the least, the default
// and the greatest grant.
func (s session) footprint() {
	for _, mib := range []int{128, 512, 2048} {
		size := fmt.Sprintf("--cpus 2 --memory %dm", mib)
		idle := s.node.StartReady(h.Kitten, h.Probe("signals").With(size))
		s.record(fmt.Sprintln("kernel-memory", float64(s.node.OnlyEnclave().KernelBytes)/h.MiB), "")
		s.node.Stop(idle, "TERM")

		r := s.node.Run(h.Kitten, h.Probe("exhaust").With(size))
		h.Equal(s.t, "exit code with "+size+", after "+r.Stderr, r.Code, 137)
		s.record(fmt.Sprintln("untouchable-memory", mib-strings.Count(r.Stdout, "\n")), "")
	}
}
