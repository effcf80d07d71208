package plugin

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/grant/granttest"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
)

type registry struct {
	api.UnimplementedRegistrationServer
	requests chan *api.RegisterRequest
}

func (r registry) Register(_ context.Context, request *api.RegisterRequest) (*api.Empty, error) {
	r.requests <- request
	return &api.Empty{}, nil
}

// startKubelet clears the directory as a kubelet does, and connects to the plugins that register.
func startKubelet(ctx context.Context, t *testing.T, dir string, resources int) (*grpc.Server, map[string]api.DevicePluginClient) {
	t.Helper()
	sockets, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	for _, socket := range sockets {
		require.NoError(t, os.Remove(socket))
	}
	r := registry{requests: make(chan *api.RegisterRequest, 16)}
	server := granttest.Serve(t, filepath.Join(dir, kubeletSocket), func(s *grpc.Server) { api.RegisterRegistrationServer(s, r) })
	clients := map[string]api.DevicePluginClient{}
	for len(clients) < resources {
		select {
		case request := <-r.requests:
			connection, err := grpc.NewClient("unix:"+filepath.Join(dir, request.Endpoint), grpc.WithTransportCredentials(insecure.NewCredentials()))
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, connection.Close()) })
			clients[request.ResourceName] = api.NewDevicePluginClient(connection)
		case <-ctx.Done():
			require.FailNow(t, "the plugin did not register")
		}
	}
	return server, clients
}

func watch(ctx context.Context, t *testing.T, client api.DevicePluginClient) func() *api.ListAndWatchResponse {
	t.Helper()
	stream, err := client.ListAndWatch(ctx, &api.Empty{})
	require.NoError(t, err)
	return func() *api.ListAndWatchResponse {
		list, err := stream.Recv()
		require.NoError(t, err)
		return list
	}
}

func TestThePluginFollowsThePoolAndTheKubelet(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	p, kubelet, cdiDir := pooltest.New(1, 2, 4), granttest.Start(t), t.TempDir()
	dir := filepath.Join(kubelet.Root, "device-plugins")
	kubelet.Assign("job", "main", grant.Grant{Cores: []string{"2"}, Blocks: []string{"n0-3"}})
	finished := make(chan error)
	go func() { finished <- Run(ctx, p, kubelet.Kubelet, cdiDir, filepath.Join(t.TempDir(), "xpmem")) }()
	require.Eventually(t, func() bool {
		sockets, _ := os.ReadDir(dir)
		return len(sockets) == 2
	}, time.Minute, time.Millisecond)
	// Let the first attempts to register fail, as they do on a node whose kubelet is late.
	time.Sleep(registerPause / 5)

	server, clients := startKubelet(ctx, t, dir, 2)
	cores, blocks := watch(ctx, t, clients[grant.CoresResource]), watch(ctx, t, clients[grant.BlocksResource])
	require.Len(t, cores().Devices, 2)
	require.Len(t, blocks().Devices, 4)
	run := occupy(t, p, false, 3, 0)
	require.Equal(t, []string{"3"}, unhealthy(cores()))
	before := blocks()
	require.Equal(t, []string{"n0-2"}, unhealthy(before))

	server.Stop()
	_, clients = startKubelet(ctx, t, dir, 2)
	blocks = watch(ctx, t, clients[grant.BlocksResource])
	require.Equal(t, before.String(), blocks().String())
	require.NoError(t, run.Close())
	p.Wipe()
	require.Empty(t, unhealthy(blocks()))

	allocation, err := clients[grant.CoresResource].Allocate(ctx, &api.AllocateRequest{ContainerRequests: []*api.ContainerAllocateRequest{{}}})
	require.NoError(t, err)
	var spec struct {
		Kind    string
		Devices []struct{ Name string }
	}
	data, err := os.ReadFile(filepath.Join(cdiDir, "skerry.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &spec))
	require.Equal(t, spec.Kind+"="+spec.Devices[0].Name, allocation.ContainerResponses[0].CdiDevices[0].Name)

	require.NoFileExists(t, filepath.Join(dir, "skerry-xemem.sock"), "the node has no /dev/xpmem")

	stop()
	require.NoError(t, <-finished)
	require.NoFileExists(t, filepath.Join(cdiDir, "skerry.json"))
	require.NoFileExists(t, filepath.Join(dir, "skerry-cores.sock"))
}
