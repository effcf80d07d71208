//go:build e2e && full

package kubectl

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
)

// target is a pod with a server and a shell on a terminal, with grants of different sizes.
type target struct {
	h.Pod
	runtime h.Runtime
}

func newTarget(n *h.Node, runtime h.Runtime) target {
	probe := func(handler h.Object) h.Object {
		return handler.With(h.Object{"timeoutSeconds": 30, "periodSeconds": 3})
	}
	server := shell("server", `ln -s busybox /bin/tar; /bin/httpd -listen 127.0.0.1:8081 & exec /bin/httpd`).With(h.Object{
		"startupProbe":   probe(h.Object{"exec": h.Object{"command": []string{"sh", "-c", "probe grant >/tmp/probed"}}}),
		"readinessProbe": probe(h.Object{"httpGet": h.Object{"port": 8080}}),
		"livenessProbe":  probe(h.Object{"tcpSocket": h.Object{"port": 8080}}),
	})
	terminal := h.PodContainer("terminal", "sh").With(h.Object{"stdin": true, "tty": true})
	pod := n.NewPod(runtime, nil, server.Granted(runtime, 1, 2), terminal.Granted(runtime, 1, 1))
	pod.AwaitReady()
	return target{pod, runtime}
}

// expectEnclave reads the output of "probe grant".
func (p target) expectEnclave(t *testing.T, output string, blocks int64) {
	t.Helper()
	switch grant := h.Decode[h.Grant](t, output); p.runtime {
	case h.Runc:
		h.Equal(t, "in an enclave", grant.InEnclave(), false)
	case h.Kitten:
		h.Equal(t, "grant", grant.Is(1, blocks*h.Block), nil)
	case h.Palacios, h.Hafnium:
		h.Equal(t, "the whole pod's grant", grant.IsGuest(2, 5*h.Block), nil)
	}
}

func TestAccessToARunningPod(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		p := newTarget(n, runtime)
		const idleTime = 30 * time.Second
		idle := n.OnTerminal("kubectl", "exec", "-it", p.Name, "--container", "server", "--", "sh")
		idle.Await("# ")
		idleUntil := time.Now().Add(idleTime)

		for name, test := range map[string]func(*testing.T, *h.Node){
			"exec joins the enclave": p.testExecJoins, "exec has streams": p.testExecStreams, "exec probe": p.testExecProbe,
			"cp": p.testCopy, "port-forward": p.testPortForward, "terminal": p.testTerminal,
		} {
			t.Run(name, func(t *testing.T) { test(t, n.For(t)) })
		}
		t.Run("attach", func(t *testing.T) { p.testAttach(t, n.For(t)) })

		time.Sleep(time.Until(idleUntil))
		idle.Type("exit 9\r")
		h.Equal(t, "exit code of the idle terminal", idle.Wait().Code, 9)
		h.Equal(t, "the server still runs", p.Container("server").State.Running != nil, true)
	})
}

func (p target) testExecJoins(t *testing.T, n *h.Node) {
	p.expectEnclave(t, n.Kubectl(execArgs(p.Pod, "server", "probe", "grant")...), 2)
	p.expectEnclave(t, n.Kubectl(execArgs(p.Pod, "terminal", "probe", "grant")...), 1)
	if p.runtime != h.Runc {
		// The idle terminal's shell is running too.
		h.Equal(t, "enclaves", len(n.Status().Enclaves), map[h.Runtime]int{h.Kitten: 2, h.Palacios: 1, h.Hafnium: 1}[p.runtime])
	}
	h.Refused(t, n.Dev(append([]string{"kubectl"}, execArgs(p.Pod, "server", "missing")...)...).Wait(), "executable file not found")
}

func (p target) testExecProbe(t *testing.T, n *h.Node) {
	p.expectEnclave(t, n.Kubectl(execArgs(p.Pod, "server", "cat", "/tmp/probed")...), 2)
}

func (p target) testExecStreams(t *testing.T, n *h.Node) {
	const script = `cat; sleep 1; echo after the end of input; echo complaint >&2; exit 42`
	input := strings.Repeat("a line\n", 30_000)
	r := n.Feed(input, "kubectl", "exec", "--stdin", p.Name, "--container", "server", "--", "sh", "-c", script).Wait()
	if r.Stdout != input+"after the end of input\n" || !strings.HasPrefix(r.Stderr, "complaint\n") || r.Code != 42 {
		t.Errorf("got %v", r)
	}
}

func (p target) testCopy(t *testing.T, n *h.Node) {
	data := make([]byte, 500_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sent, received := filepath.Join(t.TempDir(), "sent"), filepath.Join(t.TempDir(), "received")
	h.Equal(t, "error", os.WriteFile(sent, data, 0o600), nil)
	n.Kubectl("cp", "--container", "server", sent, p.Name+":/tmp/data")
	n.Kubectl("cp", "--container", "server", p.Name+":/tmp/data", received)
	if back, err := os.ReadFile(received); !bytes.Equal(back, data) {
		t.Errorf("%d other bytes came back (%v)", len(back), err)
	}
}

func (p target) testPortForward(t *testing.T, n *h.Node) {
	n.Dev("kubectl", "port-forward", p.Name, "18080:8081").Await("Forwarding from 127.0.0.1")
	body := strings.Repeat("forwarded ", 5_000)
	h.Equal(t, "digest", n.Post("http://127.0.0.1:18080/", body).Output(), fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
}

func (p target) testTerminal(t *testing.T, n *h.Node) {
	terminal := n.OnTerminal("kubectl", "exec", "-it", p.Name, "--container", "server", "--", "sh")
	terminal.Await("# ")
	useTerminal(terminal)
	terminal.Type("exit 3\r")
	h.Equal(t, "exit code", terminal.Wait().Code, 3)
}

func (p target) testAttach(t *testing.T, n *h.Node) {
	terminal := n.OnTerminal("kubectl", "attach", "-it", p.Name, "--container", "terminal")
	terminal.Await("pressing enter")
	useTerminal(terminal)
	terminal.Type("exit 5\r")
	h.Equal(t, "the container's exit code", p.AwaitEnd("terminal").ExitCode, 5)
}

// useTerminal resizes a shell's window and interrupts its job. The arithmetic tells answers from echoes.
func useTerminal(terminal h.Terminal) {
	terminal.Type(`until [ "$(stty size)" = "24 80" ]; do sleep 0.2; done; echo sized $((1))` + "\r")
	terminal.Await("sized 1")
	terminal.Type(`sh -c 'trap "stty size" WINCH; echo waiting $((2)); while :; do sleep 0.2; done'` + "\r")
	terminal.Await("waiting 2")
	terminal.Resize(31, 97)
	terminal.Await("31 97")
	terminal.Type("\x03")
	terminal.Await("^C")
	terminal.Type("echo status $?\r")
	terminal.Await("status 130")
}

func TestAttachPassesInputAndItsEnd(t *testing.T) {
	cluster(t).UnderBoth(t, func(t *testing.T, n *h.Node, runtime h.Runtime) {
		filter := h.PodContainer("main", "probe", "streams", "5").With(h.Object{"stdin": true, "stdinOnce": true})
		pod := n.NewPod(runtime, nil, filter.Granted(runtime, 1, 1))
		pod.AwaitReady()
		n.Feed("some input\n", "kubectl", "attach", "--stdin", pod.Name).Output()
		h.Equal(t, "exit code", pod.AwaitEnd("main").ExitCode, 5)
		h.Contains(t, pod.Log("main"), "some input\n", "copied 11 bytes\n")
	})
}
