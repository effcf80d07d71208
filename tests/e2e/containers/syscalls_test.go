//go:build e2e

package containers

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

// The first two cover both libraries and both ways of linking. The long suites run the rest.
var builds = []string{"glibc-dynamic", "musl-static", "glibc-static", "musl-dynamic"}

// The default seccomp profile forbids io_uring.
func suite(build string, args ...string) h.Container {
	return h.Program(append([]string{"syscalls-" + build}, args...)...).With("--memory 512m --security-opt seccomp=unconfined")
}

func runSharedCases(t *testing.T, cores int, builds ...string) {
	n := node(t)
	for _, build := range builds {
		t.Run(build, func(t *testing.T) {
			// A quota would not confine runc's threads to fewer CPUs.
			size := map[h.Runtime]string{h.Runc: fmt.Sprintf("--cpuset-cpus 0-%d", cores-1), h.Kitten: "--cpus " + strconv.Itoa(cores)}
			n.UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
				h.AllPassed(t, n.Run(runtime, suite(build).With(size[runtime])))
			})
		})
	}
}

func TestSystemCalls(t *testing.T) { runSharedCases(t, 2, builds[:2]...) }

func TestMissingCallIsNamedOnceInTheLog(t *testing.T) {
	n := node(t)
	id := n.Detach(h.Kitten, h.Probe("call", "999", "999", "999").With("--security-opt seccomp=unconfined"))
	h.Equal(t, "exit code", n.Sh(`nerdctl wait "$1"`, id), "0")
	h.Equal(t, "calls that gave ENOSYS", strings.Count(n.Sh(`nerdctl logs "$1"`, id), "999: Function not implemented"), 3)
	n.AwaitIdlePool()
	log := n.Exec("skerry", "log", id[:12]).Output()
	h.Equal(t, "mentions in "+log, len(regexp.MustCompile(`(^|[^.\w])999\b`).FindAllString(log, -1)), 1)
	h.Refused(t, n.Exec("skerry", "log", "no-such-enclave").Wait(), "no-such-enclave", "skerry status")
}
