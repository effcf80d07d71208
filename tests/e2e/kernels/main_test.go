//go:build e2e

// Package kernels tests the arm64 module, proxy, co-kernel and monitor, on a small node that has no
// container runtime. The same behaviour under containerd is left to the other packages.
package kernels

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// node has 4 CPUs, of which the pool holds 2.
func node(t *testing.T, flags ...string) *h.Node {
	t.Helper()
	return h.Up(t, slices.Concat([]string{"--no-kubernetes", "--memory", "2GiB", "--root-image", h.Built("tests/small-node.img")}, flags)...)
}

// run starts tests/programs/enclave with these words as its arguments.
func run(n *h.Node, words string) *h.Process {
	return n.Exec(append([]string{"enclave"}, strings.Fields(words)...)...)
}

// provoking returns the words for an enclave whose co-kernel fails in the given way.
func provoking(fault string) string {
	return "-blocks 1 -image /usr/lib/skerry/cokernel-faults.img probe call " + fault
}

// provoke starts such an enclave.
func provoke(n *h.Node, fault string) *h.Process {
	p := run(n, provoking(fault))
	p.Await("calling")
	return p
}

// stop kills what run started, and returns the result.
func stop(p *h.Process) h.Result {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// expectUsablePool runs a program on every core of the pool.
func expectUsablePool(t *testing.T, n *h.Node) {
	t.Helper()
	n.AwaitIdlePool()
	h.AllPassed(t, run(n, "-cores 2 syscalls-musl-static threads/affinity sockets/").Wait())
}
