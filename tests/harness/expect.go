package harness

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. It is generous, because emulators stall.
var Patience = 90 * time.Second

// Sizes in bytes.
const (
	MiB   = 1 << 20
	Block = 128 * MiB
)

// Eventually retries a check until it returns nil.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within is Eventually with a limit of the caller's choice.
func Within(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(400 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", limit, err)
		}
	}
}

// Equal reports a value that is not the wanted one.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v\nwant %+v", what, got, want)
	}
}

// Contains reports each phrase that a text lacks.
func Contains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

// Refused expects a failure whose message holds the phrases.
func Refused(t testing.TB, r Result, phrases ...string) {
	t.Helper()
	if r.Code == 0 {
		t.Errorf("not refused: %v", r)
	}
	Contains(t, r.Stdout+r.Stderr, phrases...)
}

// AllPassed expects a successful run of the system-call suite, and shows only what did not pass.
func AllPassed(t testing.TB, r Result) {
	t.Helper()
	if r.Code == 0 && strings.HasSuffix(r.Stdout, " passed, 0 failed\n") {
		return
	}
	rest := slices.DeleteFunc(slices.Collect(strings.Lines(r.Stdout)), func(line string) bool { return strings.HasSuffix(line, " ok\n") })
	t.Errorf("exit code %d; what did not pass:\n%s%s", r.Code, strings.Join(rest, ""), r.Stderr)
}

// LoneCases reads the output of "syscalls --list", and returns the exit code of each case that runs alone.
func LoneCases(t testing.TB, list string) map[string]int {
	t.Helper()
	codes := map[string]int{}
	for line := range strings.Lines(list) {
		if name, code, alone := strings.Cut(line, " alone "); alone {
			codes[name] = Decode[int](t, code)
		}
	}
	if len(codes) == 0 {
		t.Fatalf("no lone case in:\n%s", list)
	}
	return codes
}

// Decode parses JSON.
func Decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, abridge(text))
	}
	return value
}
