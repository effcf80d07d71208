//go:build e2e && full

package secure

import (
	"os"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

const nonce, key = "5ce0", "a public key"

var attest = h.Program("sh", "-c", `/dev/skerry/attest "$0" "$1"`, nonce, key)

// verify checks a report on the user's machine. Later flags replace the usual ones.
func verify(t *testing.T, report string, flags ...string) h.Result {
	t.Helper()
	usual := []string{"verify", "-", "--measurement", h.Built("measurement.json"), "--nonce", nonce, "--allow-development-key"}
	return skerry(t, report, append(usual, flags...)...)
}

func TestAReportSaysWhatRuns(t *testing.T) {
	policy := policyFor(t, attest, "--allow logs")
	mine := "--policy=" + save(t, policy)
	n := node(t)
	report := n.Output(h.Hafnium, under(policy, attest))
	r := verify(t, report, mine)
	h.Equal(t, "the key that it vouches for", r.Stdout, key+"\n")
	h.Contains(t, r.Stderr, "under your policy", "development key")

	h.Refused(t, verify(t, report, mine, "--allow-development-key=false"), "is a development key")
	h.Refused(t, verify(t, report, mine, "--nonce", "another"), "the nonce is")
	h.Refused(t, verify(t, strings.Replace(report, key, "the node's key", 1), mine), "the signature does not match")
	h.Refused(t, verify(t, report, "--policy", save(t, policyFor(t, attest, "--allow logs,exec"))), "the policy differs")

	swapped := h.Container{Image: other, Command: attest.Command}
	report = n.Output(h.Hafnium, under(policyFor(t, swapped, "--allow logs"), swapped))
	h.Refused(t, verify(t, report, mine), `the image of container "main"`)

	report = n.Output(h.Hafnium, attest.With(small))
	h.Refused(t, verify(t, report, mine), "the guest is unrestricted")
	h.Contains(t, verify(t, report, "--unrestricted").Stderr, "that is unrestricted")
}

func TestAReportShowsAChangedBoot(t *testing.T) {
	for why, change := range map[string][4]string{
		"the kernel has the digest": {"guest/vmlinuz", "kernel/vmlinuz", "Linux version", "Linux Version"},
		"the device tree is not":    {"devices", "devices", "linux,dummy-virt", "linux,other-virt"},
		"the command line":          {"guest/measurement.json", "measurement.json", " quiet ", " quiet nokaslr "},
	} {
		t.Run(why, func(t *testing.T) {
			n := node(t)
			n.Substitute(change[0], change[1], change[2], change[3])
			r := verify(t, n.Output(h.Hafnium, attest.With(small)), "--unrestricted")
			h.Refused(t, r, why)
			h.Equal(t, "lines of the refusal", strings.Count(r.Stderr, "\n"), 2)
		})
	}
}

func TestTheExampleComputesOnEncryptedData(t *testing.T) {
	node(t)
	result := save(t, "")
	r := onHost(t, "", h.Checkout("examples/secure/run.sh"), h.Built("tests/images/secure.tar"), save(t, "41\n1\n9\n"), result)
	h.Equal(t, "exit code", r.Code, 0)
	h.Contains(t, r.Stderr, "under your policy")
	text, err := os.ReadFile(result)
	h.Equal(t, "error", err, nil)
	h.Equal(t, "result", string(text), "3 numbers, mean 17\n")
}
