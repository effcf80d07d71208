//go:build e2e

package outside

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// runner runs a suite's cases under one runtime. It writes results as they come, so a run that is cut short leaves them.
type runner struct {
	t        *testing.T
	node     *h.Node
	suite    Suite
	runtime  h.Runtime
	folder   string
	outcomes Outcomes
}

// The harness numbers its containers without a lock.
var starting sync.Mutex

// The node leaves Linux its first two CPUs.
var twoCores = map[h.Runtime]string{h.Runc: "--cpuset-cpus 0-1", h.Kitten: "--cpus 2"}

const idFile = "/tmp/outside-container"

// run gives each case an outcome, in as many containers as that takes.
func (r *runner) run(cases []string, alone bool) {
	for len(cases) > 0 {
		jobs, atOnce := r.suite.Jobs(cases), r.suite.AtOnce
		if alone {
			jobs, atOnce = nil, 1
			for _, name := range cases {
				jobs = append(jobs, r.suite.Jobs([]string{name})...)
			}
		}
		ended := r.container(jobs, atOnce)
		cases = filter(cases, func(name string) bool { return !ended[name] })
	}
}

func (r *runner) failed(name string) bool { return r.outcomes[name].Status != passed }

// container runs jobs until they or the container end, and returns the cases that have an outcome.
func (r *runner) container(jobs []Job, atOnce int) map[string]bool {
	c := h.Container{Image: h.Image(r.suite.Image), Command: []string{"run-jobs", strconv.Itoa(atOnce)}, Stdin: input(jobs)}
	c = c.With(twoCores[r.runtime]).With("--memory 1g").With(r.suite.Flags)
	if r.runtime == h.Kitten {
		c = c.With("--cidfile " + idFile)
	}
	running := func() h.Running {
		starting.Lock()
		defer starting.Unlock()
		return r.node.Start(r.runtime, c)
	}()

	p := newProgress(jobs, r.record)
	for line := range running.Lines(r.suite.Silence) {
		p.read(line)
	}
	hung := !running.Ended()
	if hung {
		r.node.Exec("nerdctl", "kill", running.Name).Wait()
	}
	result := running.Wait()
	why := fmt.Sprintf("the container ended with code %d: %s", result.Code, result.Stderr)
	if hung {
		why = fmt.Sprintf("the container hung for %s", r.suite.Silence)
	}
	suspects := p.interrupt(why)
	if r.runtime == h.Kitten {
		log := r.node.Exec("sh", "-c", `skerry log "$(cat "$1")"; rm -f "$1"`, "sh", idFile).Wait()
		r.append("cokernel.log", fmt.Sprintf("== %s\nrunning: %s\n%s%s\n", why, suspects, log.Stdout, log.Stderr))
		if hung || strings.Contains(result.Stderr, "the enclave crashed") {
			r.t.Errorf("%s\nwhile it ran %s", why, suspects)
		}
	}
	if len(p.ended) == 0 {
		r.t.Fatalf("no case has started: %v", result)
	}
	return p.ended
}

func (r *runner) record(name string, o Outcome) {
	o.Status = r.suite.Interpret(o)
	r.outcomes[name] = o
	r.append(string(r.runtime)+".tsv", fmt.Sprintf("%s\t%s\t%s\n", name, o.Status, o.Milliseconds))
	if o.Output != "" || o.Status != passed {
		r.append(string(r.runtime)+".log", describe(name, o))
	}
}

func describe(name string, o Outcome) string {
	return fmt.Sprintf("== %s: %s after %s ms\n%s\n", name, o.Status, o.Milliseconds, strings.TrimSpace(o.Output))
}

func (r *runner) append(name, text string) {
	file, err := os.OpenFile(filepath.Join(r.folder, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(text)
	}
	if err != nil {
		r.t.Fatal(err)
	}
}
