//go:build e2e && full

package secure

import (
	"fmt"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestSecureGuestsOfEverySizeComeAndGo(t *testing.T) {
	n := node(t)
	n.ExpectNoLeaks()
	for _, size := range []struct{ cores, blocks int }{{1, 1}, {2, 8}, {1, 3}} {
		flags := fmt.Sprintf("--cpus %d --memory %d", size.cores, size.blocks*h.Block)
		grant := h.Decode[h.Grant](t, n.Output(h.Hafnium, h.Probe("grant").With(flags)))
		h.Equal(t, flags, grant.IsGuest(size.cores, int64(size.blocks)*h.Block), nil)
		n.AwaitIdlePool()
	}
}

func TestASecureGuestHasANetwork(t *testing.T) {
	n := node(t)
	server := n.Detach(h.Runc, h.Program("/bin/httpd").With("--net bridge"))
	address := n.Sh(`nerdctl inspect --format '{{.NetworkSettings.IPAddress}}' "$1"`, server)
	// This is more than the window holds.
	const script = `head -c 20000000 /dev/zero | tr '\0' x >/tmp/body; sha256sum </tmp/body
		wget -q -O - --post-file /tmp/body "http://$0:8080/"`
	digests := strings.Fields(n.Output(h.Hafnium, h.Program("sh", "-ec", script, address).With(small).With("--net bridge")))
	h.Equal(t, "the server's digest", digests[len(digests)-1], digests[0])
}

func TestWhatTheClassCannotDoIsRefused(t *testing.T) {
	n := node(t)
	grant := h.Probe("grant")
	h.Refused(t, n.Run(h.Hafnium, grant.With("--annotation skerry.io/xemem-group=g")), "cannot have XEMEM")
	h.Refused(t, n.Run(h.Hafnium, grant.With("--device skerry.io/xemem=all")), "cannot have XEMEM")
	h.Refused(t, n.Run(h.Hafnium, under(`{"version": 1}`, grant)), "the policy is not valid")
	h.Refused(t, n.Run(h.Palacios, under(policyFor(t, grant, ""), grant)), "enforces no policy")
	n.AwaitIdlePool()
}
