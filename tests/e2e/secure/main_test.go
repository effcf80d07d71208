//go:build e2e && full

// Package secure tests what sets hafnium apart from palacios, with the node as the adversary.
package secure

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestMain(m *testing.M) {
	h.Patience *= 2
	h.Main(m)
}

// The node's physical memory.
const memoryStart, memoryEnd = 1 << 30, 3 << 30

func node(t *testing.T) *h.Node {
	t.Helper()
	if h.Arch() != "arm64" {
		t.Fatal("secure VMs are for arm64: add ARCH=arm64")
	}
	return h.UpAndKeep(t, "--no-kubernetes", "--memory", "2GiB", "--qemu-device", "edu,dma_mask=0xffffffffff")
}

const small = "--cpus 1 --memory 256m"

// onHost runs a command on the user's machine.
func onHost(t *testing.T, input string, command ...string) h.Result {
	t.Helper()
	var stdout, stderr strings.Builder
	process := exec.Command(command[0], command[1:]...)
	process.Stdin, process.Stdout, process.Stderr = strings.NewReader(input), &stdout, &stderr
	process.Env = h.Environment()
	if err := process.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return h.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: process.ProcessState.ExitCode()}
}

func skerry(t *testing.T, input string, args ...string) h.Result {
	t.Helper()
	return onHost(t, input, append([]string{h.Checkout("bin/skerry")}, args...)...)
}

func save(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// policyFor returns what "skerry policy" writes for a container's image and command.
func policyFor(t *testing.T, c h.Container, flags string) string {
	t.Helper()
	args := append(strings.Fields("policy "+flags), "--archive", c.Image.Archive(), c.Image.Reference())
	r := skerry(t, "", append(args, c.Command...)...)
	if r.Code != 0 {
		t.Fatal(r)
	}
	return r.Stdout
}

func under(policy string, c h.Container) h.Container {
	c = c.With(small)
	c.Flags = append(c.Flags, "--annotation", "skerry.io/policy="+policy)
	return c
}
