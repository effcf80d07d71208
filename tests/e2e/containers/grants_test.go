//go:build e2e

package containers

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
)

func TestFlagsSizeTheEnclave(t *testing.T) {
	n := node(t)
	for name, test := range map[string]struct {
		flags  string
		cores  int
		memory int64
	}{
		"default":    {"", 1, 512 * h.MiB},
		"rounded up": {"--memory 130m", 1, 2 * h.Block},
		"whole pool": {"--cpus 2 --memory 2g", 2, 2048 * h.MiB},
	} {
		t.Run(name, func(t *testing.T) {
			grant := h.Decode[h.Grant](t, n.For(t).Output(h.Kitten, h.Probe("grant").With(test.flags)))
			h.Equal(t, "grant", grant.Is(test.cores, test.memory), nil)
		})
	}
}

func TestBusyEnclaveCoreTakesNoInterrupts(t *testing.T) {
	n := node(t)
	const linuxCPU = 1
	n.StartReady(h.Runc, h.Probe("spin").With("--cpuset-cpus 1"))
	n.StartReady(h.Kitten, h.Probe("spin"))
	core := n.OnlyEnclave().Cores[0]
	counts := n.Interrupts(10)
	t.Logf("interrupts in 10 s, by CPU: %v", counts)
	h.Equal(t, "interrupts on the enclave's core", counts[core], 0)
	if counts[linuxCPU] < 500 {
		t.Errorf("the control, a busy Linux core, took only %d interrupts", counts[linuxCPU])
	}
}

func TestLinuxCannotOnlineAPoolCore(t *testing.T) {
	n := node(t)
	cpu := n.Status().Pool.CPUs[0]
	h.Refused(t, n.Exec("sh", "-c", fmt.Sprintf("echo 1 >/sys/devices/system/cpu/cpu%d/online", cpu)).Wait())
	h.Equal(t, "online", slices.Contains(n.OnlineCPUs(), cpu), false)
}

func TestStatusAndCheckDescribeTheNode(t *testing.T) {
	n := node(t)
	n.StartReady(h.Kitten, h.Probe("signals").With("--memory 256m"))
	pool, enclave := n.Status().Pool, n.OnlyEnclave()
	h.Equal(t, "total and free cores", []int64{pool.Cores.Total, pool.Cores.Free}, []int64{2, 1})
	h.Equal(t, "total and free memory", []int64{pool.MemoryBytes.Total, pool.MemoryBytes.Free}, []int64{16 * h.Block, 14 * h.Block})
	h.Equal(t, "the enclave's memory", enclave.MemoryBytes, 2*h.Block)
	if enclave.Counters.DelegatedCalls == 0 || enclave.KernelBytes == 0 {
		t.Errorf("the counters are empty: %+v", enclave)
	}
	h.Contains(t, n.Exec("skerry", "status").Output(), "1 of 2 free", enclave.Name[:12], "running")
	h.Contains(t, n.Exec("skerry", "check").Output(), "skerry.ko is loaded")
}

// A pipe can hold an enclave's frames for longer than the enclave lives.
func TestFramesLeftInAPipeAreNotGivenToTheNextTenant(t *testing.T) {
	n := node(t)
	n.Sh(`mkdir -p /tmp/pipe; rm -f /tmp/pipe/*; mkfifo /tmp/pipe/fifo`)
	reader := n.Exec("sh", "-ec", `exec 3<>/tmp/pipe/fifo; echo ready; until [ -e /tmp/pipe/go ]; do usleep 300000; done; head -c 32768 <&3`)
	reader.Await("ready\n")
	n.Output(h.Kitten, h.Probe("splice", "/pipe/fifo").With("--memory 128m --volume /tmp/pipe:/pipe"))

	var free int64
	h.Eventually(t, func() error {
		if free = n.Status().Pool.MemoryBytes.Free; free < 15*h.Block {
			return fmt.Errorf("only %d bytes are free", free)
		}
		return nil
	})
	h.Equal(t, "exit code of a tenant that fills all free memory", n.Run(h.Kitten, h.Probe("exhaust").With(fmt.Sprint("--memory ", free))).Code, 137)

	n.Sh(`touch /tmp/pipe/go`)
	piped := strings.TrimPrefix(reader.Output(), "ready\n")
	// The first tenant's bytes may have been wiped with the rest of its memory.
	if len(piped) != 32768 || strings.Trim(piped, "P\x00") != "" {
		t.Errorf("the pipe holds %d bytes, with another tenant's among them: %.40q", len(piped), strings.Trim(piped, "P\x00"))
	}
	n.AwaitIdlePool()
}
