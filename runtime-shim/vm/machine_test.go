package vm

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/vm/namespace"
	"skerry.io/skerry/runtime-shim/vm/vmtest"
)

const addInterface = "ip link add eth0 address 02:00:00:00:00:02 type veth peer name down; ip link set eth0 up"

func (f *fixture) read(path string) string {
	data, err := os.ReadFile(path)
	require.NoError(f, err)
	return string(data)
}

func (f *fixture) processes() []string {
	return strings.Fields(f.read(f.node.cgroups + f.config.Cgroup + "/cgroup.procs"))
}

func (f *fixture) requireNothingLeft() {
	require.NoDirExists(f, f.config.Dir)
	require.NoDirExists(f, f.node.cgroups+f.config.Cgroup)
}

func (f *fixture) requireEnclaveEnded() {
	info, err := f.config.Enclave.Info()
	require.NoError(f, err)
	require.EqualValues(f, abi.EnclaveEnded, info.State)
}

func TestALifeAsDockerLeadsIt(t *testing.T) {
	f := newFixture(t, "boot")
	m := f.prepare()
	netns, err := namespace.Open(namespace.Network, fmt.Sprintf("/proc/%d/ns/net", m.Pid()))
	require.NoError(t, err)
	defer netns.Close()
	vmtest.Shell(t, netns, addInterface)
	agent, err := m.Boot(t.Context())
	require.NoError(t, err)
	require.Regexp(t, `^pid 1 .*--tap 5,02:00:00:00:00:02,1500 --root /proc/self/fd/6.\nclock is right: true\nclock is right: true\ninterface eth0 02:00:00:00:00:02\n$`, f.read(f.dir+"/told"))
	_, err = m.Boot(t.Context())
	require.ErrorContains(t, err, "booted before")

	processes := f.processes()
	require.Len(t, processes, 2)
	require.Equal(t, fmt.Sprint(m.Pid()), processes[0])
	backEnds := "/proc/" + processes[1]
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
		require.NotEqual(t, must(os.Readlink("/proc/self/ns/"+kind)), must(os.Readlink(backEnds+"/ns/"+kind)))
	}
	guestPath, err := m.Share("kernel", f.node.kernel, true)
	require.NoError(t, err)
	require.Equal(t, protocol.ShareDir+"/kernel", guestPath)
	require.Equal(t, "boot", f.read(backEnds+"/root"+f.config.Dir+"/share/kernel"))
	metrics, err := m.Metrics()
	require.NoError(t, err)
	require.NotZero(t, metrics.CPU.UsageUsec)

	var forwarded net.Conn
	require.NoError(t, netns.Do(func() (err error) {
		forwarded, err = net.Dial("tcp4", "127.0.0.1:8080")
		return err
	}))
	defer forwarded.Close()
	require.Equal(t, "CONNECT 1025\n8080", string(must(io.ReadAll(forwarded))))

	require.NoError(t, m.Close())
	<-m.Done()
	require.NoError(t, m.Err())
	_, err = agent.Check(t.Context(), &protocol.CheckRequest{})
	require.Error(t, err)
	f.requireNothingLeft()
	f.requireEnclaveEnded()
	require.NotRegexp(t, "skerry|ingress", vmtest.Shell(t, netns, "ip link; tc qdisc"))
}

func TestTheBackEndsInheritNoPrivilege(t *testing.T) {
	const score = "/proc/self/oom_score_adj"
	f := newFixture(t, "boot")
	defer func(old string) { require.NoError(t, os.WriteFile(score, []byte(old), 0)) }(f.read(score))
	require.NoError(t, os.WriteFile(score, []byte("500"), 0))
	m := f.prepare()
	vmtest.Shell(t, m.netns, addInterface)
	_, err := m.Boot(t.Context())
	require.NoError(t, err)

	backEnds := "/proc/" + f.processes()[1]
	require.Equal(t, "0\n", f.read(backEnds+"/oom_score_adj"))
	for _, stream := range []string{"/fd/0", "/fd/1", "/fd/2"} {
		require.Contains(t, must(os.Readlink(backEnds+stream)), "pipe:")
	}
	tap, root := backEnds+"/fd/5", backEnds+"/fd/6"
	for _, file := range []string{tap, root} {
		var mount unix.Statfs_t
		require.NoError(t, unix.Statfs(file, &mount))
		require.NotZero(t, mount.Flags&unix.ST_RDONLY, file)
	}
	require.ErrorIs(t, os.WriteFile(root, nil, 0), unix.EROFS)
	require.ErrorIs(t, os.Chmod(root, 0o666), unix.EROFS)
}

func TestEachEndHasItsReason(t *testing.T) {
	kill := func(f *fixture, index int) {
		require.NoError(f, exec.Command("sh", "-c", "kill -KILL "+f.processes()[index]).Run())
	}
	for want, end := range map[string]func(*fixture){
		"the guest has panicked":                             func(f *fixture) { f.pool.Crash(1, "the guest has panicked") },
		"its process on the node has ended (signal: killed)": func(f *fixture) { kill(f, 0) },
		"its back ends have ended (signal: killed)":          func(f *fixture) { kill(f, 1) },
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, "boot")
			m := f.prepare()
			_, err := m.Boot(t.Context())
			require.NoError(t, err)
			require.NoError(t, m.Err())
			end(f)
			<-m.Done()
			require.EqualError(t, m.Err(), want)
			require.Empty(t, f.processes())
			f.requireEnclaveEnded()
		})
	}
}

func TestBootTellsTheBackEndsLastWords(t *testing.T) {
	_, err := newFixture(t, "fail").prepare().Boot(t.Context())
	require.EqualError(t, err, "cannot boot the VM: its back ends have ended (exit status 1): devices: no kernel")
}

func TestAHungBootCanBeLeft(t *testing.T) {
	t.Run("by its context", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := newFixture(t, "hang").prepare().Boot(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
	t.Run("by Close", func(t *testing.T) {
		m := newFixture(t, "hang").prepare()
		time.AfterFunc(200*time.Millisecond, func() { _ = m.Close() })
		_, err := m.Boot(t.Context())
		require.ErrorIs(t, err, errClosed)
	})
}

func TestARefusalLeavesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*fixture){
		"the node's own network": func(f *fixture) { f.config.NetNS = "/proc/self/ns/net" },
		"not a namespace":        func(f *fixture) { f.config.NetNS = f.node.kernel },
		"lacks a part":           func(f *fixture) { f.node.root += ".missing" },
		"cannot start":           func(f *fixture) { f.node.holder = f.node.kernel },
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, "boot")
			spoil(f)
			_, err := f.node.prepare(t.Context(), f.config)
			require.ErrorContains(t, err, want)
			f.requireNothingLeft()
			f.requireEnclaveEnded()
		})
	}
}

func TestAnotherVMsCgroupIsLeftAlone(t *testing.T) {
	f := newFixture(t, "boot")
	f.prepare()
	second := Config{Enclave: must(f.pool.Create(pool.Request{HostsGuest: true})), Dir: t.TempDir(), Cgroup: f.config.Cgroup}
	_, err := f.node.prepare(t.Context(), second)
	require.ErrorContains(t, err, "has other processes")
	require.NoError(t, f.node.cleanUp(second.Dir))
	require.Len(t, f.processes(), 1)
}

func TestCleanupAfterAKilledShim(t *testing.T) {
	f := newFixture(t, "boot")
	netns := vmtest.NewNetwork(t)
	vmtest.Shell(t, netns, addInterface)
	require.NoError(t, os.MkdirAll(f.dir+"/volume/precious", 0o755))
	shim := exec.Command(f.dir+"/shim", f.dir, f.config.Dir, f.config.Cgroup, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), netns.Fd()))
	shim.Stderr = os.Stderr
	booted := must(shim.StdoutPipe())
	require.NoError(t, shim.Start())
	_, err := fmt.Fscan(booted, new(int))
	require.NoError(t, err)
	require.Len(t, f.processes(), 2)

	require.NoError(t, shim.Process.Signal(unix.SIGKILL))
	require.Error(t, shim.Wait())
	require.Eventually(t, func() bool { return len(f.processes()) == 0 }, 10*time.Second, 10*time.Millisecond)
	require.NoError(t, f.node.cleanUp(f.config.Dir))
	require.NoError(t, f.node.cleanUp(f.config.Dir))
	f.requireNothingLeft()
	require.DirExists(t, f.dir+"/volume/precious")
	require.NotRegexp(t, "skerry|ingress", vmtest.Shell(t, netns, "ip link; tc qdisc"))
}

func TestAFailedEndCanBeTriedAgain(t *testing.T) {
	f := newFixture(t, "boot")
	m := f.prepare()
	obstacle := m.cgroup.Dir() + "/obstacle"
	require.NoError(t, os.Mkdir(obstacle, 0o755))
	first, second, third := m.Close(), m.Close(), f.node.cleanUp(f.config.Dir)
	require.NoError(t, os.Remove(obstacle))
	require.ErrorIs(t, first, unix.EBUSY)
	require.NoError(t, second)
	require.ErrorIs(t, third, unix.EBUSY)

	require.NoError(t, f.node.cleanUp(f.config.Dir))
	f.requireNothingLeft()
}

func TestATranscriptIsBounded(t *testing.T) {
	var stderr transcript
	for _, piece := range []string{"first\nsec", "ond", strings.Repeat("x", 5000), "\n\n"} {
		fmt.Fprint(&stderr, piece)
	}
	require.Equal(t, 2, stderr.count)
	require.Equal(t, "second"+strings.Repeat("x", maxLineSize-len("second")), stderr.last)
}
