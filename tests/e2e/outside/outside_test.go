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
func TestSpawning(t *testing.T) { compare(t, CPythonSpawn) }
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
	all := suite.Parse(n.Output(h.Runc, h.Container{Image: h.Image(suite.Image), Command: suite.List}))
	cases := filter(all, selection.MatchString)
	if len(cases) == 0 {
		t.Fatalf("none of the %d cases matches CASES=%q", len(all), selection)
	}

	runc, kitten := newRunners(t, n, suite)
	whole := selection.String() == ""
	switch {
	case whole && !suite.InTurn:
		runBoth(t, runc, kitten, cases)
	case whole:
		kitten.run(cases, false)
		runReference(runc, cases)
	default:
		kitten.run(cases, false)
		runReference(runc, filter(cases, kitten.failed))
	}
	// Running alone also shows which of the interrupted cases brought the container down.
	kitten.run(filter(cases, func(name string) bool {
		return kitten.outcomes[name].Status == interrupted || kitten.failed(name) && !runc.failed(name)
	}), true)

	v := judge(runc.outcomes, kitten.outcomes, reasons)
	t.Logf("%d of the %d cases have run; the results are in %s", len(cases), len(all), kitten.folder)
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
	if whole {
		t.Log(v)
		if !v.reaches(suite.Percent) {
			t.Errorf("fewer than %d%% pass", suite.Percent)
		}
	}
}

func newRunners(t *testing.T, n *h.Node, suite Suite) (runc, kitten *runner) {
	folder := h.Built("outside/" + suite.Name)
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o755)); err != nil {
		t.Fatal(err)
	}
	return &runner{t, n, suite, h.Runc, folder, Outcomes{}}, &runner{t, n, suite, h.Kitten, folder, Outcomes{}}
}

// runBoth uses both runtimes at the same time. Only a subtest may fail from another goroutine.
func runBoth(t *testing.T, runc, kitten *runner, cases []string) {
	var reference sync.WaitGroup
	defer reference.Wait()
	reference.Go(func() {
		t.Run("runc", func(t *testing.T) {
			runc.t, runc.node = t, runc.node.For(t)
			runReference(runc, cases)
		})
	})
	kitten.run(cases, false)
}

// runReference gives each failure a second try. Timeouts get theirs together, because some cases always hang.
func runReference(runc *runner, cases []string) {
	runc.run(cases, false)
	runc.run(filter(cases, func(name string) bool {
		return runc.failed(name) && runc.outcomes[name].Status != skipped && runc.outcomes[name].Status != timeout
	}), true)
	runc.run(filter(cases, func(name string) bool { return runc.outcomes[name].Status == timeout }), false)
}
