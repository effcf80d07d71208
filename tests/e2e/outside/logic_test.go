package outside

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestProgress(t *testing.T) {
	jobs := []Job{{Name: "one", Cases: []string{"one"}}, {Name: "batch", Cases: []string{"a", "b", "c"}}}
	const first = "start,batch;start,a;end,a,exit 0,1,;"
	for name, test := range map[string]struct {
		report string
		want   map[string]string
	}{
		"a job that is its case":      {"start,one;end,one,signal 11,1,", map[string]string{"one": "signal 11"}},
		"a batch dies in a case":      {first + "start,b;end,batch,signal 9,1,", map[string]string{"a": passed, "b": "signal 9"}},
		"a batch dies between cases":  {first + "end,batch,exit 1,1,", map[string]string{"a": passed, "b": "exit 1"}},
		"a batch exits with 0 early":  {first + "start,b;end,batch,exit 0,1,", map[string]string{"a": passed, "b": unfinished, "c": unfinished}},
		"the container ends suddenly": {first + "start,b;start,one", map[string]string{"a": passed, "b": interrupted, "one": interrupted}},
	} {
		t.Run(name, func(t *testing.T) {
			got := map[string]string{}
			p := newProgress(jobs, func(name string, o Outcome) { got[name] = o.Status })
			for line := range strings.SplitSeq(strings.ReplaceAll(test.report, ",", "\t"), ";") {
				p.read(line)
			}
			p.interrupt("")
			equal(t, got, test.want)
		})
	}
}

func TestOnlyWhatPassesUnderRuncIsJudged(t *testing.T) {
	ok, bad := Outcome{Status: passed}, Outcome{Status: "exit 1"}
	v := judge(
		Outcomes{"both": ok, "neither": bad, "listed": ok, "new": ok, "never ran": ok, "fixed": ok},
		Outcomes{"both": ok, "neither": bad, "listed": bad, "new": {Status: skipped}, "fixed": ok},
		map[string]string{"listed": "a reason", "fixed": "a reason"})
	equal(t, v, verdict{5, []string{"listed"}, []string{"never ran", "new"}, []string{"fixed"}})
	equal(t, []bool{v.reaches(40), v.reaches(41), verdict{}.reaches(0)}, []bool{true, false, false})
}

func TestKnownFailuresHaveReasons(t *testing.T) {
	if _, err := parseKnownFailures("# remark\n\nbare\n"); err == nil {
		t.Error("a case without a reason is accepted")
	}
	for _, suite := range []Suite{POSIX, CPython, CPythonSpawn, StressNG} {
		text, err := os.ReadFile(suite.knownFailuresFile())
		if err == nil {
			_, err = parseKnownFailures(string(text))
		}
		if err != nil {
			t.Errorf("%s: %v", suite.Name, err)
		}
	}
}

func TestAStressorThatDidNotRunIsNoPass(t *testing.T) {
	for output, want := range map[string]string{
		"stress-ng: info:  [3] successful run completed\n":                 passed,
		"stress-ng: info:  [3] numa: no NUMA nodes found, skipping test\n": skipped,
		"stress-ng: fail:  [3] vm: detected 1 bit errors\n":                "failed",
	} {
		equal(t, StressNG.Interpret(Outcome{Status: passed, Output: output}), want)
	}
}

func TestABatchHoldsOneModule(t *testing.T) {
	cases := []string{"test_os_extra.A.test"}
	for i := range pythonBatch + 1 {
		cases = append(cases, fmt.Sprint("test_os.A.test", i))
	}
	var sizes []int
	for _, job := range CPython.Jobs(cases) {
		sizes = append(sizes, len(job.Cases))
	}
	equal(t, sizes, []int{1, pythonBatch, 1})
}
