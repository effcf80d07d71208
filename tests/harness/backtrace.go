package harness

import (
	"regexp"
	"testing"
)

var (
	// A fault's own place is in the line before the backtrace, and a panic's is within it.
	culprit = regexp.MustCompile(`0x\w+ <kitten::caller::Caller>::run\S*\+0x\w+\n`)
	callers = regexp.MustCompile(`(?s)backtrace:\n  #0 0x\w+ .*#\d+ 0x\w+ kitten::run\+0x\w+\n.*#\d+ 0x\w+ skerry_machine::boot::on_own_stack\+0x`)
)

// HasBacktrace expects the log of a co-kernel that has crashed in a system call to name the place and its callers.
func HasBacktrace(t testing.TB, log string) {
	t.Helper()
	if !culprit.MatchString(log) || !callers.MatchString(log) {
		t.Errorf("no symbolised backtrace in:\n%s", log)
	}
}
