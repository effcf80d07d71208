//go:build e2e

package containers

import (
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestOpenMPStream(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		// Nothing tells OpenMP how many threads to use: it must find two cores.
		got := n.Output(runtime, h.Program("stream", "2000000", "3").With("--cpus 2"))
		h.Equal(t, "output", got, "2 threads, 2000000 elements, 0 wrong\n")
	})
}

func TestPythonWithNumPy(t *testing.T) {
	python := h.Container{Image: h.NumPy, Command: []string{"python3", "/workload.py"}}
	node(t).SameAsRunc(t, python.With("--cpus 2"), func(t *testing.T, r h.Result) {
		h.Equal(t, "exit code with "+r.Stderr, r.Code, 0)
		h.Contains(t, r.Stdout, "sum 7999998000000\n")
	})
}

func TestBusyBox(t *testing.T) {
	n := node(t)
	t.Run("filter", func(t *testing.T) {
		sort := h.Program("sort", "-n")
		sort.Stdin = "10\n9\n100\n"
		n.SameAsRunc(t, sort, prints("9\n10\n100\n"))
	})
	t.Run("shell", func(t *testing.T) {
		const script = `trap 'echo trapped' USR1; kill -USR1 $$; echo "$GREETING $PWD $1" >/tmp/note; read -r line </tmp/note; echo "$line"`
		shell := h.Program("sh", "-c", script, "sh", "two words").With("--env GREETING=hello --workdir /etc")
		n.SameAsRunc(t, shell, prints("trapped\nhello /etc two words\n"))
	})
}

func TestScriptAsEntryPoint(t *testing.T) {
	n := node(t)
	n.Write("/tmp/scripts/greet", strings.NewReader("#!/bin/sh -e\necho \"$0 $1\"\n"))
	n.SameAsRunc(t, h.Program("/scripts/greet", "you").With("--volume /tmp/scripts:/scripts"), prints("/scripts/greet you\n"))
}
