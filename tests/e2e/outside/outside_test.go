//go:build e2e

package outside

import (
	"errors"
	"os"
	"regexp"
	"sync"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func TestPOSIX(t *testing.T)    { compare(t, POSIX) }
func TestCPython(t *testing.T)  { compare(t, CPython) }
func TestStressNG(t *testing.T) { compare(t, StressNG) }

func knownFailures(t *testing.T, file string) map[string]string {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	reasons, err := parseKnownFailures(string(text))
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return reasons
}

func compare(t *testing.T, suite Suite) {
	knownFile := suite.knownFailuresFile()
	reasons := knownFailures(t, knownFile)
	selection, err := regexp.Compile(os.Getenv("CASES"))
	if err != nil {
		t.Fatalf("CASES must be a regular expression: %v", err)
	}

	n := h.Up(t, "--no-kubernetes")
	all := suite.Parse(n.Output(h.Runc, h.Container{Image: h.Image(suite.Name), Command: suite.List}))
	cases := filter(all, selection.MatchString)
	if len(cases) == 0 {
		t.Fatalf("none of the %d cases matches CASES=%q", len(all), selection)
	}

	runc, kitten := runBoth(t, n, suite, cases)
	v := judge(runc.outcomes, kitten.outcomes, reasons)
	t.Logf("%d cases; %v; the results are in %s", len(cases), v, kitten.folder)
	for _, name := range v.recovered {
		t.Logf("%s has passed, though %s lists it", name, knownFile)
	}
	for _, name := range v.known {
		t.Logf("%s: %s, as known: %s", name, kitten.outcomes[name].Status, reasons[name])
	}
	for _, name := range v.unlisted {
		t.Errorf("%s: %s, and %s does not list it", name, kitten.outcomes[name].Status, knownFile)
		kitten.append("unlisted.log", describe(name, kitten.outcomes[name]))
	}
	if len(cases) < len(all) {
		t.Logf("CASES leaves out %d cases, so the percentage is not judged", len(all)-len(cases))
	} else if !v.reaches(suite.Percent) {
		t.Errorf("%v, but %d%% must", v, suite.Percent)
	}
}

// runBoth runs the cases under both runtimes at the same time. Each retries its failures once, alone.
func runBoth(t *testing.T, n *h.Node, suite Suite, cases []string) (runc, kitten *runner) {
	folder := h.Built("outside/" + suite.Name)
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o755)); err != nil {
		t.Fatal(err)
	}
	runc = &runner{suite: suite, runtime: h.Runc, folder: folder, outcomes: Outcomes{}}
	kitten = &runner{suite: suite, runtime: h.Kitten, folder: folder, outcomes: Outcomes{}}
	subtest := func(r *runner, body func()) {
		t.Run(string(r.runtime), func(t *testing.T) {
			r.t, r.node = t, n.For(t)
			body()
		})
		r.t = t
	}

	var judging sync.WaitGroup
	defer judging.Wait()
	judging.Go(func() {
		subtest(runc, func() {
			runc.run(cases, false)
			runc.run(filter(cases, func(name string) bool {
				status := runc.outcomes[name].Status
				return status != passed && status != skipped && status != timeout
			}), true)
		})
	})
	subtest(kitten, func() {
		kitten.run(cases, false)
		judging.Wait()
		// Running alone also shows which of the interrupted cases brought the container down.
		kitten.run(filter(cases, func(name string) bool {
			status := kitten.outcomes[name].Status
			return status == interrupted || status != passed && runc.outcomes[name].Status == passed
		}), true)
	})
	return runc, kitten
}
