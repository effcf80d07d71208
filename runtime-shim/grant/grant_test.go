package grant_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/grant/granttest"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
)

var firstCore = grant.Grant{Cores: []string{"2"}, Blocks: []string{"n0-0", "n0-1"}}

func podClaim(t *testing.T, g grant.Grant) grant.Claim {
	t.Helper()
	claim, err := grant.ForPod(g)
	require.NoError(t, err)
	return claim
}

func runClaim(t *testing.T, cores, blocks int) grant.Claim {
	return grant.ForRun(grant.Size{Cores: cores, Blocks: blocks}, grant.Kubelet{Root: t.TempDir()})
}

func boot(t *testing.T, p pool.Pool, claim grant.Claim) pool.Enclave {
	t.Helper()
	enclave, err := grant.Boot(t.Context(), p, claim, &pool.Request{})
	require.NoError(t, err)
	return enclave
}

func refusedAtOnce(t *testing.T, p pool.Pool, claim grant.Claim, want string) {
	t.Helper()
	_, err := grant.Boot(t.Context(), p, claim, &pool.Request{})
	require.ErrorContains(t, err, want)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestSizeOfARun(t *testing.T) {
	limits := func(quota int64, period uint64, memory int64) *specs.LinuxResources {
		return &specs.LinuxResources{CPU: &specs.LinuxCPU{Quota: &quota, Period: &period}, Memory: &specs.LinuxMemory{Limit: &memory}}
	}
	for given, want := range map[*specs.LinuxResources]grant.Size{
		nil:                               {Cores: 1, Blocks: 4},
		limits(-1, 0, -1):                 {Cores: 1, Blocks: 4},
		limits(200_000, 0, 512<<20):       {Cores: 2, Blocks: 4},
		limits(150_000, 50_000, 1):        {Cores: 3, Blocks: 1},
		limits(100_000, 100_000, 1<<27+1): {Cores: 1, Blocks: 2},
	} {
		size, err := grant.DefaultSize.With(given)
		require.NoError(t, err)
		require.Equal(t, want, size)
	}
	_, err := grant.DefaultSize.With(limits(150_000, 100_000, 0))
	require.ErrorContains(t, err, "--cpus 1.5 asks for a fraction of a core, but an enclave takes whole cores: use --cpus 2")
}

func TestIncompleteGrantsAreRefused(t *testing.T) {
	require.ErrorContains(t, grant.Pod{}.Check(), "has no grant")
	require.ErrorContains(t, grant.Pod{"a": {Cores: []string{"2"}}}.Check(), "add skerry.io/memory-blocks")
	require.ErrorContains(t, grant.Pod{"a": {Blocks: []string{"n0-0"}}}.Check(), "add skerry.io/cores")
	require.ErrorContains(t, grant.Pod{"a": {Cores: []string{"x"}, Blocks: []string{"n0-0"}}}.Check(), "unknown device")
}

func TestKubeletRecords(t *testing.T) {
	kubelet := granttest.Start(t)
	kubelet.Assign("job", "main", firstCore)
	kubelet.Assign("other", "main", grant.Grant{Cores: []string{"3"}})
	name := grant.PodName{Namespace: granttest.Namespace, Name: "job", UID: "u1"}
	checkpoint := filepath.Join(kubelet.Root, "device-plugins/kubelet_internal_checkpoint")

	// PodResources answers if the checkpoint is of no use, however busy the kubelet is.
	require.NoError(t, os.WriteFile(checkpoint, []byte(`{"Data": "another format"}`), 0o600))
	kubelet.Throttle(2)
	pod, err := kubelet.Pod(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, grant.Pod{"main": &firstCore}, pod)

	require.NoError(t, os.WriteFile(checkpoint, []byte(`{"Data": {"PodDeviceEntries": [
		{"PodUID": "u0", "ContainerName": "main", "ResourceName": "skerry.io/cores", "DeviceIDs": {"0": ["9"]}},
		{"PodUID": "u1", "ContainerName": "init", "ResourceName": "skerry.io/cores", "DeviceIDs": {"0": ["2"]}},
		{"PodUID": "u1", "ContainerName": "init", "ResourceName": "skerry.io/memory-blocks", "DeviceIDs": {"0": ["n0-0", "n0-1"]}},
		{"PodUID": "u1", "ContainerName": "gpu", "ResourceName": "example.com/gpu", "DeviceIDs": {"-1": ["0"]}}]}}`), 0o600))
	pod, err = kubelet.Pod(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, grant.Pod{"init": &firstCore}, pod)

	_, err = grant.Kubelet{Root: t.TempDir()}.Pod(t.Context(), name)
	require.ErrorContains(t, err, "the kubelet is not running")
}

func TestCheckSize(t *testing.T) {
	state, err := pooltest.New(1, 2, 8).State()
	require.NoError(t, err)
	require.NoError(t, grant.CheckSize(runClaim(t, 2, 8), state))
	require.ErrorContains(t, grant.CheckSize(runClaim(t, 3, 1), state), "asks for 3 cores and 128MiB, but the whole pool has 2 cores and 1GiB")
	require.ErrorIs(t, grant.CheckSize(runClaim(t, 1, 1), pool.State{}), pool.ErrNotReserved)
}

func TestARunLeavesAloneWhatTheKubeletHasAssigned(t *testing.T) {
	p, kubelet := pooltest.New(1, 2, 4), granttest.Start(t)
	kubelet.Assign("job", "main", firstCore)
	refusedAtOnce(t, p, grant.ForRun(grant.Size{Cores: 2, Blocks: 1}, kubelet.Kubelet), "only 1 core and 256MiB are free")
	refusedAtOnce(t, p, grant.ForRun(grant.Size{Cores: 1, Blocks: 3}, kubelet.Kubelet), "only 1 core and 256MiB are free")

	// Once the pod runs, its memory does not count twice.
	boot(t, p, podClaim(t, firstCore))
	boot(t, p, grant.ForRun(grant.Size{Cores: 1, Blocks: 2}, kubelet.Kubelet))
	require.Equal(t, []uint32{3}, p.Requests()[1].CPUs)
}

func TestARunStaysOnOneNUMANode(t *testing.T) {
	p := pooltest.New(2, 2, 4)
	boot(t, p, runClaim(t, 1, 3))
	boot(t, p, runClaim(t, 1, 2))
	require.Equal(t, pool.Placement{CPUs: []uint32{4}, Nodes: []uint32{1, 1}}, p.Requests()[1].Placement)
	boot(t, p, runClaim(t, 2, 3))
	require.ElementsMatch(t, []uint32{0, 1, 1}, p.Requests()[2].Nodes)
}

func TestARunWaitsOnlyForWhatIsReturning(t *testing.T) {
	p := pooltest.New(1, 1, 4)
	first := boot(t, p, runClaim(t, 1, 4))
	refusedAtOnce(t, p, runClaim(t, 1, 1), "only 0 cores and 0B are free")
	require.NoError(t, first.Close())
	time.AfterFunc(20*time.Millisecond, p.Wipe)
	boot(t, p, runClaim(t, 1, 4))
}

func TestAPodWaitsForAForceDeletedOne(t *testing.T) {
	p := pooltest.New(1, 1, 2)
	first := boot(t, p, podClaim(t, firstCore))

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := grant.Boot(ctx, p, podClaim(t, firstCore), &pool.Request{})
	require.ErrorIs(t, err, context.DeadlineExceeded)

	time.AfterFunc(20*time.Millisecond, func() { _ = first.Close(); p.Wipe() })
	boot(t, p, podClaim(t, firstCore))
	require.True(t, p.Requests()[1].FromKubelet)
}

func TestAPodDoesNotWaitInVain(t *testing.T) {
	p := pooltest.New(1, 3, 2)
	boot(t, p, runClaim(t, 1, 1))
	p.Edit(func(s *pool.State) { s.Cores[2].State = abi.ResourceLost })
	for core, want := range map[string]string{"2": "a docker-style run", "3": "only 128MiB are free", "4": "is lost", "5": "not in the pool"} {
		refusedAtOnce(t, p, podClaim(t, grant.Grant{Cores: []string{core}, Blocks: firstCore.Blocks}), want)
	}
}
