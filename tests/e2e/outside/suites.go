package outside

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// slowFirst moves the cases that match to the front, so that none of them is left running alone at the end.
func slowFirst(cases []string, slow *regexp.Regexp) []string {
	return append(filter(cases, slow.MatchString), filter(cases, func(name string) bool { return !slow.MatchString(name) })...)
}

var slowPOSIX = regexp.MustCompile(`/(timer_|clock|nanosleep|pthread_(cond_|rwlock_|mutex_|join|create|detach))`)

// POSIX is the Open POSIX Test Suite. Most of its time goes to sleeping.
var POSIX = Suite{
	Name: "posix", Image: "posix", Percent: 98, AtOnce: 20, Flags: "--workdir /posix", Silence: 70 * time.Second,
	List: []string{"cat", "/posix/cases"}, Parse: strings.Fields,
	Jobs: func(cases []string) (jobs []Job) {
		for _, name := range slowFirst(cases, slowPOSIX) {
			command := []string{name}
			if strings.HasSuffix(name, ".sh") {
				command = []string{"sh", name}
			}
			jobs = append(jobs, Job{name, []string{name}, 60 * time.Second, command})
		}
		return jobs
	},
	Interpret: func(o Outcome) string {
		// The suite calls these UNSUPPORTED and UNTESTED.
		if o.Status == "exit 4" || o.Status == "exit 5" {
			return skipped
		}
		return o.Status
	},
}

var (
	stressorSkipped = regexp.MustCompile(`(?m)skipping( the| this)?( stres| stes| test|\.?$)|be skipped|No stress workers`)
	stressorFailed  = regexp.MustCompile(`(?m)^stress-ng: fail:`)
)

func stressorCommand(name string) []string {
	command := []string{"stress-ng", "--" + name, "2", "--verify", "--metrics-brief", "--timeout"}
	switch name {
	case "forkheavy", "heapsort", "madvise", "mremap", "qsort", "ring-pipe", "rmap", "shellsort", "tree":
		// An emulator does not finish one round of these in a second.
		return append(command, "5")
	case "mlockmany", "oom-pipe":
		return append(command, "1", "--pathological")
	case "exec", "spawn":
		// These refuse to run as root. This is the one applet that changes the user; "-n none" matches no process.
		return slices.Concat(strings.Fields("busybox start-stop-daemon -S -c nobody -x /usr/bin/stress-ng -n none --"), command[1:], []string{"1"})
	}
	return append(command, "1")
}

// StressNG runs each stressor of five classes, in two processes.
var StressNG = Suite{
	Name: "stress-ng", Image: "stress-ng", Percent: 90, AtOnce: 3, Flags: "--workdir /tmp --tmpfs /mnt:size=32m", Silence: 50 * time.Second,
	List: []string{"sh", "-c", `for class in cpu memory vm pipe scheduler; do stress-ng --class "$class?" 2>&1; done; true`},
	Parse: func(text string) (cases []string) {
		for line := range strings.Lines(text) {
			_, names, _ := strings.Cut(line, "stressors:")
			cases = append(cases, strings.Fields(names)...)
		}
		slices.Sort(cases)
		return slices.Compact(cases)
	},
	Jobs: func(cases []string) (jobs []Job) {
		for _, name := range cases {
			jobs = append(jobs, Job{name, []string{name}, 40 * time.Second, stressorCommand(name)})
		}
		return jobs
	},
	// stress-ng exits with 0 when it skips a stressor, and after some failures.
	Interpret: func(o Outcome) string {
		switch {
		case o.Status == passed && stressorFailed.MatchString(o.Output):
			return "failed"
		case (o.Status == passed || o.Status == "exit 3") && stressorSkipped.MatchString(o.Output):
			return skipped
		}
		return o.Status
	},
}

const (
	pythonCaseLimit = 90 * time.Second
	// Starting Python and importing a module of tests takes seconds, so cases share a process.
	pythonBatch = 50
)

// CPython is the part of its test suite that is about the operating system, less CPythonSpawn.
var CPython = pythonSuite("cpython", 4, `test_signal test_subprocess test_threading test_socket test_os test_posix
	test_select test_mmap test_multiprocessing_fork test_multiprocessing_forkserver test_multiprocessing_main_handling`)

// CPythonSpawn takes longer than all the rest, because each child imports the tests anew.
var CPythonSpawn = pythonSuite("cpython-spawn", 2, "test_multiprocessing_spawn")

func pythonSuite(name string, atOnce int, modules string) Suite {
	return Suite{
		Name: name, Image: "cpython", Percent: 98, AtOnce: atOnce, InTurn: true, Silence: pythonCaseLimit + 30*time.Second,
		List: strings.Fields("python3 /cpython.py list " + modules), Parse: strings.Fields,
		Jobs: pythonJobs, Interpret: interpretPython,
	}
}

func pythonJobs(cases []string) (jobs []Job) {
	for len(cases) > 0 {
		module, _, _ := strings.Cut(cases[0], ".")
		size := 1
		for size < min(len(cases), pythonBatch) && strings.HasPrefix(cases[size], module+".") {
			size++
		}
		command := append([]string{"python3", "/cpython.py", "run", fmt.Sprint(pythonCaseLimit.Seconds())}, cases[:size]...)
		jobs = append(jobs, Job{"from " + cases[0], cases[:size], time.Duration(size+1) * pythonCaseLimit, command})
		cases = cases[size:]
	}
	return jobs
}

func interpretPython(o Outcome) string {
	switch {
	case o.Status == "exit 1" && strings.Contains(o.Output, "Timeout ("):
		return timeout
	case o.Status == unfinished && strings.Contains(o.Output, ") skipped: "):
		return skipped
	}
	return o.Status
}
