package peer

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// transcript holds every command and answer since the last report.
var transcript []string

func record(format string, args ...any) {
	transcript = append(transcript, fmt.Sprintf(format, args...))
}

// ReportFailure logs the last commands, the enclaves' logs and Linux's log, if the test fails.
func ReportFailure(t testing.TB, n *h.Node) {
	transcript = nil
	t.Cleanup(func() {
		if !t.Failed() || transcript == nil {
			return
		}
		t.Logf("the last commands:\n%s", strings.Join(transcript[max(0, len(transcript)-100):], "\n"))
		transcript = nil
		output, err := n.Inspect(logScript)
		t.Logf("the node's logs (%v):\n%s", err, output)
	})
}

// logScript prints Linux's log, that of each enclave that runs or that Linux's log names, and the segments.
const logScript = `dmesg | tail -n 60
	for id in $({ dmesg | grep -o 'enclave [0-9]\+' | tail -n 4; skerry status --json | grep -o '"id": *[0-9]\+'; } | tr -dc '0-9
' | sort -un); do
		echo "enclave $id:"; skerry log "$id" | tail -n 30
	done
	skerry xemem ls`

var kernelComplaint = regexp.MustCompile(`(?m)^.*(WARNING:|BUG:|Oops|Call [Tt]race|Bad page|Bad rss|blocked for more than|refcount_t:).*$`)

// KernelComplaints returns an error if Linux has logged a warning, or if its log cannot be read.
func KernelComplaints(n *h.Node) error {
	log, err := n.Inspect("dmesg")
	if err != nil {
		return fmt.Errorf("cannot read Linux's log: %w: %s", err, log)
	}
	if found := kernelComplaint.FindStringIndex(log); found != nil {
		return fmt.Errorf("the kernel complains:\n%.6000s", log[found[0]:])
	}
	return nil
}
