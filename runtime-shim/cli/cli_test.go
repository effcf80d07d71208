package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/arch"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
	"skerry.io/skerry/runtime-shim/xemem"
)

func nodeWith(p pool.Pool) Node {
	return Node{
		Open:      func() (pool.Pool, error) { return p, nil },
		OpenXemem: func() (xemem.Device, error) { return nil, errors.New("no xemem.ko") },
	}
}

func run(node Node, line string) (string, error) {
	var out strings.Builder
	command := Command(node)
	command.SetOut(&out)
	command.SetArgs(strings.Fields(line))
	err := command.Execute()
	return out.String(), err
}

func TestReserve(t *testing.T) {
	for line, want := range map[string]string{
		"--cores 2 --memory 2GiB":   "CPUs 2-3 and 2GiB",
		"--cpus 2-3,4 --memory 1Gi": "CPUs 2-4 and 1GiB",
		"--cores 1 --memory 129m":   "CPUs 2 and 256MiB",
	} {
		node := nodeWith(pooltest.New(0, 0, 0))
		node.Root = t.TempDir()
		out, err := run(node, "pool reserve "+line)
		require.NoError(t, err)
		require.Contains(t, out, want)
	}
	for line, want := range map[string]string{
		"--cores 0 --memory 1g":          "a pool needs a core",
		"--cpus 3-x --memory 1g":         "not a list of CPUs",
		"--cores 1 --memory lots":        "not a usable size",
		"--cores 1 --memory 0":           "not a usable size",
		"--cores 1 --memory 4000p":       "not a usable size",
		"--cores 1":                      "memory",
		"--cores 1 --cpus 2 --memory 1g": "[cores cpus]",
	} {
		_, err := run(nodeWith(pooltest.New(0, 0, 0)), "pool reserve "+line)
		require.ErrorContains(t, err, want, line)
	}
}

func TestStatus(t *testing.T) {
	p := pooltest.New(1, 4, 8)
	ended, err := p.Create(pool.Request{Name: "ended", Placement: pool.Placement{CPUs: []uint32{2}, Nodes: []uint32{0}}})
	require.NoError(t, err)
	require.NoError(t, ended.Close())
	_, err = p.Create(pool.Request{Name: "job", FromKubelet: true, Placement: pool.Placement{CPUs: []uint32{3}, Nodes: []uint32{0, 0}}})
	require.NoError(t, err)
	p.Edit(func(s *pool.State) {
		s.Cores[3].State = abi.ResourceLost
		copy(s.Cores[3].Reason[:], "it ignored INIT")
		s.Enclaves[1].KernelBytes = 4096
	})
	p.Counts = map[uint64][]uint64{2: {unix.SYS_WRITE: 7}}

	out, err := run(nodeWith(p), "status --json")
	require.NoError(t, err)
	var got map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(out), &got))
	require.JSONEq(t, `1`, string(got["formatVersion"]))
	require.JSONEq(t, `{
		"cores": {"total": 4, "free": 1, "used": 1, "returning": 1, "lost": 1},
		"memoryBytes": {"total": 1073741824, "free": 671088640, "used": 268435456, "returning": 134217728, "lost": 0},
		"cpus": [2, 3, 4, 5], "lostCores": [{"cpu": 5, "reason": "it ignored INIT"}]}`, string(got["pool"]))
	require.JSONEq(t, `[{"id": 2, "name": "job", "class": "kitten", "state": "running", "grantedBy": "kubelet", "started": "1970-01-01T00:00:00Z",
		"cores": [3], "memoryBytes": 268435456, "freeBytes": 0, "kernelBytes": 4096, "delegatedCallsByName": {"write": 7},
		"counters": {"busyNanoseconds": 0, "delegatedCalls": 0, "mirrorFaults": 0, "quarantinedFrames": 0, "oomKills": 0}}]`, string(got["enclaves"]))

	out, err = run(nodeWith(p), "status")
	require.NoError(t, err)
	require.Contains(t, out, "1 of 4 free, 1 returning, 1 lost")
	require.Contains(t, out, "CPU 5 is lost: it ignored INIT")
	require.NotContains(t, out, "ended")
}

func TestStatusCountsAGuestsExits(t *testing.T) {
	p := pooltest.New(1, 1, 1)
	_, err := p.Create(pool.Request{Name: "pod", HostsGuest: true})
	require.NoError(t, err)
	p.Edit(func(s *pool.State) { s.Enclaves[0].Exits = [abi.ExitReasons]uint64{1, 2, 3, 4, 5, 6, 7, 8, 0, 10, 11} })

	out, err := run(nodeWith(p), "status --json")
	require.NoError(t, err)
	var got struct{ Enclaves []map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(out), &got))
	require.JSONEq(t, `"palacios"`, string(got.Enclaves[0]["class"]))
	require.JSONEq(t, `{"timer": 1, "peerInterrupt": 2, "nodeInterrupt": 3, "interruptWindow": 4, "interruptController": 5,
		"register": 6, "port": 7, "device": 8, "nestedPageFault": 0, "hypercall": 10, "other": 11}`, string(got.Enclaves[0]["exits"]))

	out, err = run(nodeWith(p), "status")
	require.NoError(t, err)
	require.Regexp(t, `pod +palacios +running`, out)
	require.Contains(t, out, "device 8, hypercall 10, other 11")
}

func TestStatusOfAnIdleNodeHasAnEmptyList(t *testing.T) {
	out, err := run(nodeWith(pooltest.New(1, 1, 1)), "status --json")
	require.NoError(t, err)
	require.Contains(t, out, `"enclaves": []`)
}

func TestLog(t *testing.T) {
	p := pooltest.New(1, 1, 1)
	for _, name := range []string{"abc1", "abd2", "abc1", "2f"} {
		enclave, err := p.Create(pool.Request{Name: name})
		require.NoError(t, err)
		require.NoError(t, enclave.Close())
	}
	p.Edit(func(s *pool.State) { copy(s.Enclaves[3].Reason[:], "double fault") })
	p.Logs = map[uint64]string{1: "first\n", 2: "\x1b[2J\r\xc2\x9b\xffé\t\n", 3: "restarted\n", 4: "last words"}

	for query, want := range map[string]string{
		"1":                 "first\n",
		"2":                 `\x1b[2J\x0d\xc2\x9b\xff` + "é\t\n",
		"abc":               "restarted\n",
		"containerd://abc1": "restarted\n",
		"2f":                "last words\nThe enclave crashed: double fault\n",
	} {
		out, err := run(nodeWith(p), "log "+query)
		require.NoError(t, err)
		require.Equal(t, want, out, query)
	}
	_, err := run(nodeWith(p), "log ab")
	require.ErrorContains(t, err, "give more of the id")
	_, err = run(nodeWith(p), "log zz")
	require.ErrorContains(t, err, "no running or recently ended enclave")
}

func install(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o755))
	}
}

func TestCheckSaysWhetherVMsCanRun(t *testing.T) {
	node := nodeWith(pooltest.New(1, 1, 1))
	node.Root = t.TempDir()
	t.Setenv("PATH", filepath.Join(node.Root, "bin"))
	install(t, node.Root, map[string]string{pool.DevicesPath: "", pool.HolderPath: "", pool.GuestKernelPath: ""})
	out, _ := run(node, "check")
	require.Regexp(t, `warn +palacios +this node cannot run VMs: .*; the node lacks \S+/root.img, containerd-shim-palacios-v2: .*; .*cgroups.*; .*handler "palacios"`, out)

	install(t, node.Root, map[string]string{
		"proc/cpuinfo": "flags\t: fpu svm npt\n", "sys/module/skerry/parameters/monitor": "Y\n",
		pool.GuestRootPath: "", "bin/" + shimName("palacios"): "", "sys/fs/cgroup/cgroup.controllers": "",
		"etc/containerd/conf.d/vm.toml": "[plugins.cri.containerd.runtimes.palacios]\nruntime_type = 'io.containerd.palacios.v2'\n",
	})
	out, _ = run(node, "check")
	require.Regexp(t, `ok +palacios +this node can run VMs`, out)
}

func TestCheck(t *testing.T) {
	root := t.TempDir()
	t.Setenv("PATH", filepath.Join(root, "bin"))
	node := nodeWith(nil)
	node.Root, node.Open = root, func() (pool.Pool, error) { return nil, errors.New("no module") }
	out, err := run(node, "check")
	require.ErrorContains(t, err, "8 of 8 checks failed")
	require.Equal(t, 8, strings.Count(out, "FAIL"))

	cmdline := "quiet"
	for _, argument := range arch.BootArguments() {
		cmdline += " " + argument.Example
	}
	pooltest.WriteImage(t, filepath.Join(root, pool.ImagePath), pooltest.ImageHeader())
	install(t, root, map[string]string{
		"proc/cmdline": cmdline + "\n", pool.ProxyPath: "", "bin/" + shimName("kitten"): "", "bin/runc": "",
		"etc/containerd/config.toml": "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.kitten]\n  runtime_type = 'io.containerd.kitten.v2'\n",
	})
	node.Open = nodeWith(pooltest.New(1, 1, 1)).Open
	out, err = run(node, "check")
	require.NoError(t, err, out)
	require.Regexp(t, `warn +xemem +no xemem.ko`, out)

	node.Open = nodeWith(pooltest.New(0, 0, 0)).Open
	out, err = run(node, "check")
	require.ErrorContains(t, err, "1 of 8")
	require.Contains(t, out, "skerry pool reserve")
}
