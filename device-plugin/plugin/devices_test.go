package plugin

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
)

func stateOf(t *testing.T, p pool.Pool) pool.State {
	t.Helper()
	state, err := p.State()
	require.NoError(t, err)
	return state
}

func occupy(t *testing.T, p pool.Pool, fromKubelet bool, cpu uint32, nodes ...uint32) pool.Enclave {
	t.Helper()
	enclave, err := p.Create(pool.Request{FromKubelet: fromKubelet, Placement: pool.Placement{CPUs: []uint32{cpu}, Nodes: nodes}})
	require.NoError(t, err)
	return enclave
}

func unhealthy(list *api.ListAndWatchResponse) (ids []string) {
	for _, d := range list.Devices {
		if d.Health != api.Healthy {
			ids = append(ids, d.ID)
		}
	}
	return ids
}

func TestALargeNodeFitsTheKubeletsMessageLimit(t *testing.T) {
	const nodes, cores, blocks, limit = 8, 512, (4 << 40) / abi.BlockSize, 4 << 20
	state := stateOf(t, pooltest.New(nodes, cores/nodes, blocks/nodes))
	// Unhealthy is the longer word.
	tokens := blockDevices(state, nil, nil)
	for i := range tokens {
		tokens[i].withheld = true
	}
	require.Len(t, tokens, blocks)
	require.Len(t, coreDevices(state), cores)
	require.Less(t, proto.Size(listOf(tokens)), limit/3)
	require.Less(t, proto.Size(listOf(coreDevices(state))), limit/100)
}

func TestTheShimUnderstandsEveryID(t *testing.T) {
	state := stateOf(t, pooltest.New(2, 1, 2))
	var g grant.Grant
	for _, d := range listOf(coreDevices(state)).Devices {
		g.Cores = append(g.Cores, d.ID)
	}
	var reported []uint32
	for _, d := range listOf(blockDevices(state, nil, nil)).Devices {
		g.Blocks, reported = append(g.Blocks, d.ID), append(reported, uint32(d.Topology.Nodes[0].ID))
	}
	placement, err := g.Placement()
	require.NoError(t, err)
	require.Equal(t, pool.Placement{CPUs: []uint32{2, 3}, Nodes: []uint32{0, 0, 1, 1}}, placement)
	require.Equal(t, placement.Nodes, reported)
}

func TestWhatIsLostOrHeldByARunIsWithheld(t *testing.T) {
	p := pooltest.New(1, 5, 6)
	occupy(t, p, true, 2, 0)
	require.NoError(t, occupy(t, p, true, 3, 0).Close())
	occupy(t, p, false, 4, 0)
	require.NoError(t, occupy(t, p, false, 5, 0).Close())
	p.Edit(func(s *pool.State) { s.Cores[4].State = abi.ResourceLost })

	state := stateOf(t, p)
	require.Equal(t, []string{"4", "5", "6"}, unhealthy(listOf(coreDevices(state))))
	require.Equal(t, []string{"n0-3", "n0-5"}, unhealthy(listOf(blockDevices(state, withheldBlocks(state), []string{"n0-4"}))))
}

func TestCoresAndMemoryComeFromOneNode(t *testing.T) {
	state := stateOf(t, pooltest.New(2, 2, 3))
	cores, blocks := coreDevices(state), blockDevices(state, nil, nil)
	ask := func(size int32, available ...string) *api.ContainerPreferredAllocationRequest {
		return &api.ContainerPreferredAllocationRequest{AllocationSize: size, AvailableDeviceIDs: available}
	}
	tokens := []string{"n0-1", "n0-2", "n1-0", "n1-1", "n1-2"}
	var last lastChoice

	require.Equal(t, []string{"4", "5"}, last.prefer("cores", cores, ask(2, "5", "3", "4")))
	require.Equal(t, []string{"n1-0", "n1-1"}, last.prefer("blocks", blocks, ask(2, tokens...)))

	require.Equal(t, []string{"n1-0", "n1-1", "n1-2"}, last.prefer("blocks", blocks, ask(3, tokens...)))
	require.Equal(t, []string{"4"}, last.prefer("cores", cores, ask(1, "2", "3", "4", "5")))

	require.Equal(t, []string{"n1-0", "n1-1", "n1-2", "n0-1"}, last.prefer("blocks", blocks, ask(4, tokens...)))
	inherited := ask(2, "2", "3", "4", "5")
	inherited.MustIncludeDeviceIDs = []string{"3"}
	require.Equal(t, []string{"2", "3"}, last.prefer("cores", cores, inherited))
}

func TestMemoryAskedForFirstGoesWhereCoresAreFree(t *testing.T) {
	p := pooltest.New(2, 2, 3)
	occupy(t, p, true, 2, 0)
	state := stateOf(t, p)
	var last lastChoice
	last.observe(state)
	prefer := func(available ...string) []string {
		return last.prefer(grant.BlocksResource, blockDevices(state, nil, nil),
			&api.ContainerPreferredAllocationRequest{AllocationSize: 2, AvailableDeviceIDs: available})
	}
	require.Equal(t, []string{"n1-0", "n1-1"}, prefer("n0-1", "n0-2", "n1-0", "n1-1"))
	require.Equal(t, []string{"n0-1", "n0-2"}, prefer("n0-1", "n0-2", "n1-0"))
}
