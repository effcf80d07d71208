//go:build e2e && full

package containers

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

const leastTestedOnAMD64 = 300

// withoutCase lists the served calls that no case makes.
var withoutCase = strings.Fields(
	// The node's Linux is built without these.
	`acct fanotify_init fanotify_mark kexec_file_load quotactl quotactl_fd lsm_get_self_attr lsm_list_modules
	lsm_set_self_attr landlock_add_rule landlock_create_ruleset landlock_restrict_self ` +
		// These would change or end more than a case's own process and namespaces.
		`clock_settime settimeofday init_module finit_module delete_module kexec_load swapon swapoff reboot`)

// wordsBetween returns the words in quotes that lie between two marks of a source file.
func wordsBetween(t *testing.T, file, start, end, quote string) (words []string) {
	t.Helper()
	text, err := os.ReadFile(h.Checkout(file))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), start)
	part, _, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("%s has nothing between %q and %q", file, start, end)
	}
	for _, match := range regexp.MustCompile(quote+`(\w*)`+quote).FindAllStringSubmatch(part, -1) {
		words = append(words, match[1])
	}
	return words
}

// servedCalls names the local and delegated calls by number. A unit test keeps the page equal to the co-kernel's table.
func servedCalls(t *testing.T) map[int]string {
	t.Helper()
	table := map[string]string{"amd64": "const X86_64", "arm64": "const AARCH64"}[h.Arch()]
	listed := wordsBetween(t, "docs/syscalls.md", "## Local", "## Refused", "`")
	served := map[int]string{}
	for number, name := range wordsBetween(t, "kernel/cokernel/machine/src/call_numbers.rs", table, "];", `"`) {
		if slices.Contains(listed, name) {
			served[number] = name
		}
	}
	return served
}

// caseGroups are the suite's default cases, and those that run on request.
func caseGroups(build string) map[string]h.Container {
	return map[string]h.Container{
		"shared":     suite(build),
		"disk":       suite(build, "disk/").With("--volume /tmp"),
		"privileged": suite(build, "privileged/").With("--privileged"),
	}
}

var twoCores = map[h.Runtime]string{h.Runc: "--cpuset-cpus 0-1", h.Kitten: "--cpus 2"}

// A tracer under runc finds the calls that work for the cases. The same cases must then pass under kitten.
func TestServedCallsHaveCases(t *testing.T) {
	n := node(t)
	served, made := servedCalls(t), map[int]bool{}
	for group, c := range caseGroups("musl-static") {
		t.Run(group, func(t *testing.T) {
			n.UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
				c := c.With(twoCores[runtime])
				if runtime == h.Runc {
					// That case makes most of the suite's calls, and would take minutes under a tracer.
					c.Command = slices.Concat([]string{"probe", "trace"}, c.Command, []string{"-memory/sixty_thousand"})
				}
				r := n.Run(runtime, c)
				h.AllPassed(t, r)
				if runtime == h.Runc {
					for _, number := range h.Decode[[]int](t, r.Stderr) {
						made[number] = true
					}
				}
			})
		})
	}
	tested := 0
	for number, name := range served {
		switch excused := slices.Contains(withoutCase, name); {
		case made[number] && excused:
			t.Errorf("%s has a case: take it out of withoutCase", name)
		case made[number]:
			tested++
		case !excused:
			t.Errorf("%s is served, but no case makes it with success: add one to tests/programs/syscalls", name)
		}
	}
	t.Logf("the cases make %d of the %d served calls", tested, len(served))
	if h.Arch() == "amd64" && tested < leastTestedOnAMD64 {
		t.Errorf("want at least %d", leastTestedOnAMD64)
	}
}

func TestSystemCallsOnRequestWithGlibc(t *testing.T) {
	n, groups := node(t), caseGroups("glibc-dynamic")
	for _, group := range []string{"disk", "privileged"} {
		t.Run(group, func(t *testing.T) {
			n.UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
				h.AllPassed(t, n.Run(runtime, groups[group].With(twoCores[runtime])))
			})
		})
	}
}
