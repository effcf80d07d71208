package outside

import (
	"maps"
	"slices"
	"strings"
)

// progress follows the report of one container.
type progress struct {
	jobs    map[string]Job
	running map[string]bool
	ended   map[string]bool
	record  func(name string, o Outcome)
}

func newProgress(jobs []Job, record func(string, Outcome)) *progress {
	p := &progress{map[string]Job{}, map[string]bool{}, map[string]bool{}, record}
	for _, job := range jobs {
		p.jobs[job.Name] = job
	}
	return p
}

func (p *progress) read(line string) {
	switch fields := strings.SplitN(line, "\t", 5); {
	case fields[0] == "start" && len(fields) == 2:
		p.running[fields[1]] = true
	case fields[0] == "end" && len(fields) == 5:
		p.end(fields[1], Outcome{fields[2], fields[3], strings.ReplaceAll(fields[4], "\v", "\n")})
	}
}

// end returns the cases that got the outcome.
func (p *progress) end(name string, o Outcome) []string {
	delete(p.running, name)
	cases := []string{name}
	if job, ok := p.jobs[name]; ok && job.Cases[0] != name {
		cases = p.victims(job, o)
		if o.Status == passed {
			o.Status = unfinished
		}
	}
	for _, name := range cases {
		delete(p.running, name)
		p.ended[name] = true
		p.record(name, o)
	}
	return cases
}

// victims are the cases that share the fate of a job that reports its own. Its other cases get a new job.
func (p *progress) victims(job Job, o Outcome) []string {
	left := filter(job.Cases, func(name string) bool { return !p.ended[name] })
	// A job that ends well has passed over what it did not start.
	if o.Status == passed || len(left) == 0 {
		return left
	}
	if running := filter(left, func(name string) bool { return p.running[name] }); len(running) > 0 {
		return running
	}
	return left[:1]
}

// interrupt ends the jobs that the container has left running, and returns the cases that they were at.
func (p *progress) interrupt(why string) (cases []string) {
	for _, name := range slices.Sorted(maps.Keys(p.running)) {
		if _, ok := p.jobs[name]; ok {
			cases = append(cases, p.end(name, Outcome{interrupted, "0", why})...)
		}
	}
	return cases
}
