package harness

import (
	"regexp"
	"testing"
)

// Every call that a program makes is served below the scheduler, on top of the kernel's main function.
var backtrace = regexp.MustCompile(`(?s)backtrace:\n  #0 0x\w+ .*#\d+ 0x\w+ <kitten::caller::Caller>::run\S*\+0x\w+\n.*#\d+ 0x\w+ skerry_machine::boot::on_own_stack\+0x`)

// HasBacktrace expects the log of a co-kernel that has crashed in a system call to name the callers.
func HasBacktrace(t testing.TB, log string) {
	t.Helper()
	if !backtrace.MatchString(log) {
		t.Errorf("no symbolised backtrace in:\n%s", log)
	}
}
