package vm

import (
	"bufio"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/containerd/ttrpc"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
	"skerry.io/skerry/runtime-shim/vm/vmtest"
)

// TestMain lets the test program stand in for the others, by the name that it is called by.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "pause":
		time.Sleep(time.Hour)
	case "devices":
		fakeBackEnds()
	case "shim":
		fakeShim(os.Args[1], Config{Dir: os.Args[2], Cgroup: os.Args[3], NetNS: os.Args[4]})
	default:
		vmtest.Main(m)
	}
}

func nodeIn(dir string) node {
	return node{holder: dir + "/pause", devices: dir + "/devices", kernel: dir + "/kernel", root: dir + "/kernel", cgroups: dir + "/cgroups"}
}

type fixture struct {
	*testing.T
	dir    string
	node   node
	pool   *pooltest.Pool
	config Config
}

// newFixture's back ends do what the kernel's file says: "boot", "babble", "hang", or "fail".
func newFixture(t *testing.T, kernel string) *fixture {
	vmtest.NeedRoot(t)
	f := &fixture{T: t, dir: t.TempDir(), pool: pooltest.New(1, 1, 1)}
	f.node = nodeIn(f.dir)
	self, err := os.Executable()
	require.NoError(t, err)
	for _, name := range []string{"pause", "devices", "shim"} {
		require.NoError(t, os.Symlink(self, filepath.Join(f.dir, name)))
	}
	require.NoError(t, os.WriteFile(f.node.kernel, []byte(kernel), 0o644))
	require.NoError(t, os.Mkdir(f.node.cgroups, 0o755))
	// A new mount of cgroup2 would reset the hierarchy's options for the whole machine.
	hierarchy := "/sys/fs/cgroup/unified"
	if _, err := os.Stat(hierarchy); err != nil {
		hierarchy = filepath.Dir(hierarchy)
	}
	require.NoError(t, unix.Mount(hierarchy, f.node.cgroups, "", unix.MS_BIND, ""))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(f.node.cgroups, unix.MNT_DETACH)) })

	f.config = Config{Dir: filepath.Join(f.dir, strings.Repeat("long", 30)), Cgroup: fmt.Sprintf("/skerry-test-%d", os.Getpid())}
	f.config.Enclave, err = f.pool.Create(pool.Request{HostsGuest: true})
	require.NoError(t, err)
	return f
}

func (f *fixture) prepare() *Machine {
	m, err := f.node.prepare(f.Context(), f.config)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, m.Close()) })
	return m
}

func fakeShim(dir string, config Config) {
	config.Enclave = must(pooltest.New(1, 1, 1).Create(pool.Request{HostsGuest: true}))
	m := must(nodeIn(dir).prepare(context.Background(), config))
	must(m.Share("volume", dir+"/volume", false))
	must(m.Boot(context.Background()))
	fmt.Println(m.Pid())
	<-m.Done()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fakeBackEnds notes what the guest is told in the file "told" beside the kernel.
func fakeBackEnds() {
	flags := flag.NewFlagSet("devices", flag.ExitOnError)
	kernel, socket := flags.String("kernel", "", ""), flags.Uint("vsock", 0, "")
	root := flags.String("root", "", "")
	for _, name := range []string{"guest", "share", "tap"} {
		flags.String(name, "", "")
	}
	_ = flags.Parse(os.Args[1:])
	// The root is the kernel's file again.
	behaviour := string(must(os.ReadFile(*root)))
	switch behaviour {
	case "hang":
		time.Sleep(time.Hour)
	case "fail":
		fmt.Fprint(os.Stderr, "a warning\ndevices: no kernel\n")
		os.Exit(1)
	}
	agent := fakeAgent{told: must(os.Create(filepath.Join(filepath.Dir(*kernel), "told"))), calls: make(chan net.Conn)}
	fmt.Fprintln(agent.told, "pid", os.Getpid(), os.Args[1:])
	server := must(ttrpc.NewServer())
	protocol.RegisterAgentServiceService(server, agent)
	protocol.RegisterHealthService(server, agent)
	go func() { _ = server.Serve(context.Background(), agent) }()

	listener := must(net.FileListener(os.NewFile(uintptr(*socket), "vsock")))
	for count := 0; ; count++ {
		connection := must(listener.Accept())
		request := must(bufio.NewReader(connection).ReadString('\n'))
		// An agent is not there at once.
		if count < 2 {
			_ = connection.Close()
			continue
		}
		fmt.Fprint(connection, "OK 1073741824\n")
		if request == "CONNECT 1024\n" {
			if behaviour == "babble" {
				must(connection.Write(make([]byte, 2*spareFrames*frameHeaderSize)))
			}
			agent.calls <- connection
			continue
		}
		fmt.Fprint(connection, request, binary.BigEndian.Uint16(must(io.ReadAll(io.LimitReader(connection, 2)))))
		_ = connection.Close()
	}
}

type fakeAgent struct {
	protocol.AgentServiceService
	protocol.HealthService
	net.Listener
	told  *os.File
	calls chan net.Conn
}

func (a fakeAgent) Accept() (net.Conn, error) { return <-a.calls, nil }

func (fakeAgent) Check(context.Context, *protocol.CheckRequest) (*protocol.HealthCheckResponse, error) {
	return &protocol.HealthCheckResponse{}, nil
}

func (a fakeAgent) SetGuestDateTime(_ context.Context, r *protocol.SetGuestDateTimeRequest) (*emptypb.Empty, error) {
	_, err := fmt.Fprintln(a.told, "clock is right:", time.Since(time.Unix(r.Sec, r.Usec*1000)).Abs() < time.Minute)
	return &emptypb.Empty{}, err
}

func (a fakeAgent) UpdateInterface(_ context.Context, r *protocol.UpdateInterfaceRequest) (*protocol.Interface, error) {
	_, err := fmt.Fprintln(a.told, "interface", r.Interface.Name, r.Interface.HwAddr)
	return r.Interface, err
}
