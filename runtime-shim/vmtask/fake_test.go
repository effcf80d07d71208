package vmtask

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/containerd/cgroups/v3/cgroup2/stats"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/vm"
)

const holderPID = 4242

// fakeVM is a machine and its agent. Its programs copy their input to their output, until a signal or the test ends them.
type fakeVM struct {
	protocol.AgentServiceService
	config vm.Config
	life   context.Context
	crash  context.CancelCauseFunc
	// hung makes the guest deaf.
	hung atomic.Bool
	ooms chan string
	// statsGate holds up statistics while it is locked.
	statsGate sync.Mutex

	mu       sync.Mutex
	calls    []string
	shared   map[string]string
	created  map[string]*protocol.CreateContainerRequest
	programs map[string]*program
}

type program struct {
	output chan []byte
	exited chan struct{}
	once   sync.Once
	status int32
}

func (p *program) exit(status int32) {
	p.once.Do(func() {
		p.status = status
		close(p.exited)
	})
}

func newFakeVM() *fakeVM {
	f := &fakeVM{ooms: make(chan string), shared: map[string]string{}, created: map[string]*protocol.CreateContainerRequest{}, programs: map[string]*program{}}
	f.life, f.crash = context.WithCancelCause(context.Background())
	return f
}

func locked[T any](f *fakeVM, read func() T) T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return read()
}

func (f *fakeVM) JoinXemem() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, "join")
	return nil
}

func (f *fakeVM) history() []string {
	return locked(f, func() []string { return slices.Clone(f.calls) })
}

func (f *fakeVM) sources() []string {
	return locked(f, func() []string { return slices.Collect(maps.Values(f.shared)) })
}

func (f *fakeVM) request(id string) *protocol.CreateContainerRequest {
	return locked(f, func() *protocol.CreateContainerRequest { return f.created[id] })
}

func (f *fakeVM) program(id string) *program {
	return locked(f, func() *program {
		if f.programs[id] == nil {
			f.programs[id] = &program{output: make(chan []byte, 64), exited: make(chan struct{})}
		}
		return f.programs[id]
	})
}

// answer records a call, and runs its effect with mu held.
func (f *fakeVM) answer(ctx context.Context, call string, effects ...func()) (*emptypb.Empty, error) {
	if f.hung.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
	for _, effect := range effects {
		effect()
	}
	return &emptypb.Empty{}, nil
}

func (*fakeVM) Pid() int                         { return holderPID }
func (*fakeVM) Metrics() (*stats.Metrics, error) { return &stats.Metrics{}, nil }
func (f *fakeVM) Done() <-chan struct{}          { return f.life.Done() }
func (f *fakeVM) Err() error                     { return context.Cause(f.life) }

func (f *fakeVM) Close() error {
	f.crash(nil)
	return f.config.Enclave.Close()
}

func (f *fakeVM) Boot(ctx context.Context) (*vm.Agent, error) {
	_, err := f.answer(ctx, "boot")
	return &vm.Agent{AgentServiceService: f}, err
}

func (f *fakeVM) Share(name, source string, _ bool) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shared[name] = source
	return "/share/" + name, nil
}

func (f *fakeVM) Unshare(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.shared, name)
	return nil
}

func (f *fakeVM) CreateSandbox(ctx context.Context, _ *protocol.CreateSandboxRequest) (*emptypb.Empty, error) {
	return f.answer(ctx, "sandbox")
}

func (f *fakeVM) CreateContainer(ctx context.Context, r *protocol.CreateContainerRequest) (*emptypb.Empty, error) {
	if r.OCI.Process.Args[0] == "missing" {
		return nil, status.Error(codes.NotFound, "executable file not found in $PATH")
	}
	return f.answer(ctx, "create "+r.ContainerId, func() { f.created[r.ContainerId] = r })
}

func (f *fakeVM) StartContainer(ctx context.Context, r *protocol.StartContainerRequest) (*emptypb.Empty, error) {
	return f.answer(ctx, "start "+r.ContainerId)
}

func (f *fakeVM) RemoveContainer(ctx context.Context, r *protocol.RemoveContainerRequest) (*emptypb.Empty, error) {
	return f.answer(ctx, "remove "+r.ContainerId)
}

func (f *fakeVM) PauseContainer(ctx context.Context, _ *protocol.PauseContainerRequest) (*emptypb.Empty, error) {
	return f.answer(ctx, "pause")
}

func (f *fakeVM) ResumeContainer(ctx context.Context, _ *protocol.ResumeContainerRequest) (*emptypb.Empty, error) {
	return f.answer(ctx, "resume")
}

func (f *fakeVM) ExecProcess(ctx context.Context, r *protocol.ExecProcessRequest) (*emptypb.Empty, error) {
	return f.answer(ctx, "exec "+r.ExecId)
}

func (f *fakeVM) SignalProcess(ctx context.Context, r *protocol.SignalProcessRequest) (*emptypb.Empty, error) {
	empty, err := f.answer(ctx, "signal "+r.ExecId)
	if err == nil {
		f.program(r.ExecId).exit(128 + int32(r.Signal))
	}
	return empty, err
}

func (f *fakeVM) StatsContainer(ctx context.Context, _ *protocol.StatsContainerRequest) (*protocol.StatsContainerResponse, error) {
	_, err := f.answer(ctx, "stats")
	f.statsGate.Lock()
	defer f.statsGate.Unlock()
	return &protocol.StatsContainerResponse{CgroupStats: &protocol.CgroupStats{
		CpuStats:    &protocol.CpuStats{CpuUsage: &protocol.CpuUsage{TotalUsage: 5000}},
		MemoryStats: &protocol.MemoryStats{Usage: &protocol.MemoryData{Usage: 9}, Stats: map[string]uint64{"inactive_file": 3, "psi": 1, "new": 1}},
	}}, err
}

func (f *fakeVM) GetOOMEvent(ctx context.Context, _ *protocol.GetOOMEventRequest) (*protocol.OOMEvent, error) {
	select {
	case id := <-f.ooms:
		return &protocol.OOMEvent{ContainerId: id}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *fakeVM) WaitProcess(ctx context.Context, r *protocol.WaitProcessRequest) (*protocol.WaitProcessResponse, error) {
	p := f.program(r.ExecId)
	select {
	case <-p.exited:
		return &protocol.WaitProcessResponse{Status: p.status}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *fakeVM) ReadStdout(ctx context.Context, r *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error) {
	p := f.program(r.ExecId)
	select {
	case data := <-p.output:
		return &protocol.ReadStreamResponse{Data: data}, nil
	case <-p.exited:
		if len(p.output) > 0 {
			return &protocol.ReadStreamResponse{Data: <-p.output}, nil
		}
		return &protocol.ReadStreamResponse{}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (*fakeVM) ReadStderr(context.Context, *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error) {
	return &protocol.ReadStreamResponse{}, nil
}

// WriteStdin takes little at a time, as Kata's agent may.
func (f *fakeVM) WriteStdin(_ context.Context, r *protocol.WriteStreamRequest) (*protocol.WriteStreamResponse, error) {
	taken := slices.Clone(r.Data[:min(len(r.Data), 3)])
	f.program(r.ExecId).output <- taken
	return &protocol.WriteStreamResponse{Len: uint32(len(taken))}, nil
}

// CloseStdin ends the program "cat" with the status 7.
func (f *fakeVM) CloseStdin(_ context.Context, r *protocol.CloseStdinRequest) (*emptypb.Empty, error) {
	if r.ExecId == "cat" {
		f.program(r.ExecId).exit(7)
	}
	return &emptypb.Empty{}, nil
}
