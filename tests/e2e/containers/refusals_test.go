//go:build e2e

package containers

import (
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestBadRequestsAreRefusedAndLeakNothing(t *testing.T) {
	n := node(t)
	n.ExpectNoLeaks()
	for name, test := range map[string]struct {
		container  h.Container
		cause, fix string
	}{
		"more memory than the pool": {h.Probe("grant").With("--memory 3g"), "are free", "lower --cpus or --memory"},
		"a fraction of a core":      {h.Probe("grant").With("--cpus 1.5"), "whole cores", "use --cpus"},
		"a missing command":         {h.Program("no-such-program"), "executable file not found", "correct the command"},
		"a missing path":            {h.Program("/no/such/program"), "no such file or directory", "correct the command"},
		"no execute permission":     {h.Program("/broken/not-executable"), "permission denied", "execute permission"},
		"a foreign program":         {h.Program("/broken/foreign"), "is built for", "use an image for"},
		"a truncated program":       {h.Program("/broken/truncated"), "is truncated", "rebuild the image"},
	} {
		t.Run(name, func(t *testing.T) {
			h.Refused(t, n.For(t).Run(h.Kitten, test.container), test.cause, test.fix)
		})
	}
	t.Run("more cores than are free", func(t *testing.T) {
		n := n.For(t)
		holder := n.StartReady(h.Kitten, h.Probe("signals"))
		h.Refused(t, n.Run(h.Kitten, h.Probe("grant").With("--cpus 2")), "2 cores", "are free", "skerry status")
		h.Equal(t, "the holder has ended", holder.Ended(), false)
	})
}
