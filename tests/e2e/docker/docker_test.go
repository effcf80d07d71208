//go:build e2e && full

// Package docker runs both classes under Docker Engine, which uses the node's containerd.
package docker

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// home is where tests/images/docker.sh expects its programs.
const home = "/var/docker"

type engine struct{ *h.Node }

func (e engine) docker(args ...string) *h.Process {
	return e.Exec(append([]string{home + "/bin/docker"}, args...)...)
}

func (e engine) run(runtime h.Runtime, flags string, command ...string) *h.Process {
	flags = "run --cpus 1 --memory 256m --runtime " + runtime.Shim() + " " + flags
	return e.docker(slices.Concat(strings.Fields(flags), []string{h.Programs.Reference()}, command)...)
}

func startEngine(t *testing.T) engine {
	e := engine{h.Up(t, "--no-kubernetes")}
	e.Sh(`mkdir "$1"; tar -xf "$2" -C "$1"
		PATH=$PATH:$1/bin setsid dockerd --containerd /run/containerd/containerd.sock --data-root "$1/data" \
			--ip6tables=false >"$1/log" 2>&1 </dev/null &`, home, e.Upload("tests/docker.tar"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(e.Sh(`tail -n 60 "$1/log"`, home))
		}
	})
	h.Eventually(t, func() error {
		if r := e.docker("version").Wait(); r.Code != 0 {
			return errors.New(r.Stderr)
		}
		return nil
	})
	t.Log("Docker Engine", e.docker("version", "--format", "{{.Server.Version}}").Output())
	e.docker("load", "--input", e.Upload("tests/images/programs.tar")).Output()
	return e
}

// serve starts a server with a published port, and returns its own address.
func (e engine) serve(t *testing.T, runtime h.Runtime, name string, port int) string {
	e.run(runtime, fmt.Sprintf("--detach --name %s --publish %d:8080", name, port), "httpd").Output()
	h.Eventually(t, func() error {
		if log := e.docker("logs", name).Output(); log != "ready\n" {
			return fmt.Errorf("the log of %s is %q", name, log)
		}
		return nil
	})
	return strings.TrimSpace(e.docker("inspect", "--format", "{{.NetworkSettings.IPAddress}}", name).Output()) + ":8080"
}

const body = "over the bridge"

func post(address string) []string {
	return []string{"busybox", "wget", "-qO-", "--post-data", body, "http://" + address}
}

func TestDockerRunsEachClassWithANetwork(t *testing.T) {
	e, digest := startEngine(t), fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	ordinary := e.serve(t, h.Runc, "ordinary", 9000)
	plain := []string{"sh", "-c", "echo out; echo err >&2; exit 3"}
	// Docker adds a warning, because the node has no swap.
	expected := e.run(h.Runc, "--rm", plain...).Wait()
	h.Equal(t, "runc's result", expected.Code == 3 && expected.Stdout == "out\n" && strings.HasSuffix(expected.Stderr, "err\n"), true)
	for i, class := range []h.Runtime{h.Kitten, h.Palacios} {
		t.Run(string(class), func(t *testing.T) {
			e, name, port := engine{e.For(t)}, string(class), 9001+i
			h.Equal(t, "a plain run", e.run(class, "--rm", plain...).Wait(), expected)

			address := e.serve(t, class, name, port)
			enclave := e.OnlyEnclave()
			h.Equal(t, "the enclave", fmt.Sprint(enclave.Class, " ", len(enclave.Cores), enclave.MemoryBytes), fmt.Sprint(name, " ", 1, 2*h.Block))
			for route, client := range map[string]func() *h.Process{
				"from the node, by the published port": func() *h.Process { return e.Exec(post(fmt.Sprint("127.0.0.1:", port))...) },
				"from another container":               func() *h.Process { return e.run(h.Runc, "--rm", post(address)...) },
				"to another container":                 func() *h.Process { return e.docker(append([]string{"exec", name}, post(ordinary)...)...) },
			} {
				h.Equal(t, "the answer "+route, client().Output(), digest)
			}

			e.docker("stop", name).Output()
			h.Equal(t, "exit code", e.docker("wait", name).Output(), "0\n")
			h.Equal(t, "log", e.docker("logs", name).Output(), "ready\nstopped\n")
			e.docker("rm", name).Output()
			e.AwaitIdlePool()
		})
	}
}
