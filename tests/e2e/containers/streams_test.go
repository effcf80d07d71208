//go:build e2e

package containers

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

func TestStreamsAndExitCodePassThrough(t *testing.T) {
	data := make([]byte, 300_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	copier := h.Probe("streams", "213").With("--cpus 2 --memory 512m")
	copier.Stdin = string(data)
	node(t).SameAsRunc(t, copier, func(t *testing.T, r h.Result) {
		h.Equal(t, "exit code", r.Code, 213)
		h.Equal(t, "stderr", r.Stderr, "copied 300000 bytes\n")
		h.Equal(t, "stdout equals stdin", r.Stdout == copier.Stdin, true)
	})
}

func TestSlowReaderGetsAllOutput(t *testing.T) {
	const lines = 50_000
	var want strings.Builder
	for line := range lines {
		fmt.Fprintf(&want, "line %d\n", line)
	}
	flood := h.Probe("flood", fmt.Sprint(lines))
	flood.ReadPause = 200 * time.Millisecond
	node(t).SameAsRunc(t, flood, prints(want.String()+"the end"))
}

func TestSignalsPassThrough(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		c := n.StartReady(runtime, h.Probe("signals").With("--cpus 2 --memory 512m"))
		// nerdctl begins to forward signals a moment after the start, and ignores this one until then.
		h.Eventually(t, func() error {
			if !c.Printed("signal") {
				c.Signal(syscall.SIGUSR2)
				return errors.New("no signal has arrived")
			}
			return nil
		})
		for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGUSR1, syscall.SIGTERM} {
			c.Signal(signal)
			c.Await(fmt.Sprintf("signal %d\n", signal))
		}
		h.Equal(t, "exit code", c.Wait().Code, 7)
	})
}

func TestOnlyKillEndsAProgramWithoutHandlers(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		c := n.StartReady(runtime, h.Probe("spin"))
		n.Sh(`nerdctl kill --signal TERM "$1"; sleep 1; nerdctl kill "$1"`, c.Name)
		h.Equal(t, "exit code", c.Wait().Code, 137)
	})
}

func TestSegmentationFaultGives139(t *testing.T) {
	node(t).SameAsRunc(t, h.Probe("segfault"), func(t *testing.T, r h.Result) {
		h.Equal(t, "exit code", r.Code, 139)
	})
}

// The other tests add flags that save time. This is the command as the manual gives it.
func TestPlainRun(t *testing.T) {
	node(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		n.Load(h.Programs)
		n.Undo(`nerdctl container prune --force`)
		run := n.Dev("run", "--runtime", runtime.Shim(), "--cpus", "2", "--memory", "512m", h.Programs.Reference(),
			"sh", "-c", "echo out; echo error >&2; exit 3")
		h.Equal(t, "result", run.Wait(), h.Result{Stdout: "out\n", Stderr: "error\n", Code: 3})
	})
}
