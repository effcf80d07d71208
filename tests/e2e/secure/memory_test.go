//go:build e2e && full

package secure

import (
	"fmt"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

const (
	secretMiB = 128
	// A small guest donates its grant, less the co-kernel's 4 MiB and the window's 16.
	donatedPages = (256 - 4 - 16) / 2
)

var seeds int

// keeper starts a guest that holds a secret which no other has had.
func keeper(n *h.Node, runtime h.Runtime) (c h.Running, seed int) {
	seeds++
	return n.StartReady(runtime, h.Probe("hold", fmt.Sprint(secretMiB), fmt.Sprint(seeds)).With(small)), seeds
}

func expectIntact(t *testing.T, n *h.Node, c h.Running) {
	t.Helper()
	h.Equal(t, "the guest's own check", n.Stop(c, "TERM"), h.Result{Stdout: "ready\nintact\n"})
	n.AwaitIdlePool()
}

// snoop drives tests/programs/snoop on the node.
type snoop struct{ *h.Node }

const parameters = "/sys/module/snoop/parameters/"

// search reads all physical memory, and returns how many bytes of a secret are in it.
func search(n *h.Node, seed int) (snoop, int64) {
	n.Sh(fmt.Sprintf(`rmmod snoop 2>/dev/null || true; insmod "$1" seed=%d start=%d end=%d`, seed, memoryStart, memoryEnd), n.Upload("tests/snoop.ko"))
	return snoop{n}, snoop{n}.do("read")
}

func (s snoop) do(deed string) int64 {
	return s.Number(`echo "$1" >`+parameters+`deed; cat `+parameters+`result`, deed)
}

func (s snoop) hidden() int64 { return s.Number(`cat ` + parameters + `hidden`) }

func denials(n *h.Node) int64 { return n.Number(`cat /sys/module/skerry/parameters/denials`) }

func TestTheNodeAndItsDevicesReachAPalaciosGuest(t *testing.T) {
	n := node(t)
	_, seed := keeper(n, h.Palacios)
	s, found := search(n, seed)
	if found < secretMiB*h.MiB {
		t.Errorf("the module has found only %d bytes of the secret", found)
	}
	if s.do("dma-read") == 0 {
		t.Error("the device has not found the secret")
	}
	h.Equal(t, "hidden pages", s.hidden(), 0)
}

func TestNeitherTheNodeNorItsDevicesReachASecureGuest(t *testing.T) {
	n := node(t)
	c, seed := keeper(n, h.Hafnium)
	h.Equal(t, "class", n.OnlyEnclave().Class, "hafnium")
	s, found := search(n, seed)
	h.Equal(t, "bytes that the module has found", found, 0)
	h.Equal(t, "hidden pages", s.hidden(), donatedPages)
	h.Equal(t, "bytes that the device has found", s.do("dma-read"), 0)

	before := denials(n)
	stores := s.do("write")
	h.Equal(t, "stores that were dropped and counted", denials(n)-before, stores)
	h.Equal(t, "stores", stores, donatedPages*512)
	s.do("dma-write")
	h.Equal(t, "requests that the monitor has granted", s.do("ask"), 0)
	expectIntact(t, n, c)

	s, found = search(n, seed)
	h.Equal(t, "bytes found after its end", found, 0)
	h.Equal(t, "pages that stay hidden", s.hidden(), 0)
}

func TestFreedMemoryDoesNotReachTheWindow(t *testing.T) {
	n := node(t)
	seeds++
	n.Sh(`mkdir -p /tmp/volume; echo >/tmp/volume/short; for i in $(seq 200); do cp /tmp/volume/short /tmp/volume/$i; done`)
	// Each short file leaves most of a page's old bytes in the window. The writes are more than that holds.
	script := fmt.Sprintf(`probe hold %d %d | { read -r ready; killall probe; cat >/dev/null; }
		dd if=/dev/zero of=/volume/long bs=24M count=1 oflag=direct 2>/dev/null; rm /volume/long
		cat /volume/* >/dev/null; echo ready; exec sleep 1000`, secretMiB, seeds)
	n.StartReady(h.Hafnium, h.Program("sh", "-ec", script).With(small).With("--volume /tmp/volume:/volume"))
	_, found := search(n, seeds)
	h.Equal(t, "bytes found", found, 0)
}

func TestAKilledGuestLeavesNothing(t *testing.T) {
	for _, victim := range []string{"devices", "containerd-shim-hafnium-v2"} {
		t.Run(victim, func(t *testing.T) {
			n := node(t)
			c, seed := keeper(n, h.Hafnium)
			n.Sh(`kill -KILL $(pidof "$1")`, victim)
			h.Refused(t, c.Wait())
			n.AwaitIdlePool()
			s, found := search(n, seed)
			h.Equal(t, "bytes found", found, 0)
			h.Equal(t, "pages that stay hidden", s.hidden(), 0)
		})
	}
}

func TestASecureGuestDoesNotReachAnother(t *testing.T) {
	n := node(t)
	c, seed := keeper(n, h.Hafnium)
	// It searches its memory and its window, and then leaves them.
	script := fmt.Sprintf(`for range in 'start=0 end=%d' 'start=0xe0000000 end=0xe1000000'; do
			insmod /snoop.ko seed=%d $range; echo read >%sdeed; cat %[3]sresult; rmmod snoop
		done
		sleep 2; insmod /misdeed.ko deed=outside`, donatedPages<<21, seed, parameters)
	r := n.Run(h.Hafnium, h.Program("sh", "-ec", script).With(small).With("--privileged --security-opt privileged-without-host-devices"))
	h.Equal(t, "bytes found", r.Stdout, "0\n0\n")
	h.Refused(t, r, "the VM crashed")
	expectIntact(t, n, c)
}
