// Package outside runs other projects' test suites under runc and under kitten, and compares the results.
package outside

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Suite says how to list and run the cases of one image.
type Suite struct {
	// Name is that of the file in known-failures, and of the folder of results.
	Name, Image string
	// Percent of the cases that pass under runc must pass under kitten.
	Percent int
	// AtOnce jobs run together, except in a retry.
	AtOnce int
	// InTurn keeps the runtimes from running together, which would only slow both if the cases compute.
	InTurn bool
	// Flags go to "nerdctl run".
	Flags string
	// List is a command that prints the cases, and Parse finds them in its output.
	List  []string
	Parse func(string) []string
	// Jobs packs cases into jobs, in the order in which they should start.
	Jobs func(cases []string) []Job
	// Silence is how long a container that is not hung can go without starting or ending a case.
	Silence time.Duration
	// Interpret turns an exit code into the suite's own verdict.
	Interpret func(Outcome) string
}

func (s Suite) knownFailuresFile() string { return "known-failures/" + s.Name + ".txt" }

// Job is one process. It either has the name of its one case, or reports its cases itself.
type Job struct {
	Name    string
	Cases   []string
	Limit   time.Duration
	Command []string
}

// input is what tests/programs/outside/run-jobs.c reads.
func input(jobs []Job) string {
	var text strings.Builder
	for _, job := range jobs {
		fmt.Fprintf(&text, "%s\t%.0f\t%s\n", job.Name, job.Limit.Seconds(), strings.Join(job.Command, "\t"))
	}
	return text.String()
}

// The statuses that have a meaning here. Any other is a failure.
const (
	passed = "exit 0"
	// skipped is a case's own statement that it cannot run here.
	skipped = "skipped"
	timeout = "timeout"
	// unfinished cases were left over by a job that ended well.
	unfinished = "did not finish"
	// interrupted cases were running when their container ended or hung.
	interrupted = "interrupted"
)

// Outcome is how a case ended.
type Outcome struct {
	Status, Milliseconds, Output string
}

// Outcomes holds the latest outcome of each case.
type Outcomes map[string]Outcome

func filter(cases []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(cases), func(name string) bool { return !keep(name) })
}
