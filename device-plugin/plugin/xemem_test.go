package plugin

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"skerry.io/skerry/runtime-shim/grant/granttest"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
	"skerry.io/skerry/runtime-shim/xemem"
)

func TestANodeWithTheDeviceOffersXemem(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	kubelet, cdiDir := granttest.Start(t), t.TempDir()
	dir := filepath.Join(kubelet.Root, "device-plugins")
	finished := make(chan error)
	go func() { finished <- Run(ctx, pooltest.New(1, 1, 1), kubelet.Kubelet, cdiDir, os.DevNull) }()
	require.Eventually(t, func() bool {
		sockets, _ := os.ReadDir(dir)
		return len(sockets) == 3
	}, time.Minute, time.Millisecond)
	// Let the first attempts to register fail, so that none names a socket that the kubelet has deleted.
	time.Sleep(registerPause / 5)
	_, clients := startKubelet(ctx, t, dir, 3)
	client := clients[xemem.Resource]

	list, ids := watch(ctx, t, client)(), map[string]bool{}
	for _, token := range list.Devices {
		require.Equal(t, api.Healthy, token.Health)
		require.Nil(t, token.Topology)
		ids[token.ID] = true
	}
	require.Len(t, ids, xememTokenCount)
	require.Less(t, proto.Size(list), (4<<20)/100)
	require.True(t, proto.Equal(list, watch(ctx, t, client)()))

	options, err := client.GetDevicePluginOptions(ctx, &api.Empty{})
	require.NoError(t, err)
	require.False(t, options.GetPreferredAllocationAvailable)

	answer, err := client.Allocate(ctx, &api.AllocateRequest{ContainerRequests: []*api.ContainerAllocateRequest{{DevicesIds: []string{"x0", "x1"}}}})
	require.NoError(t, err)
	devices := answer.ContainerResponses[0].CdiDevices
	require.Len(t, devices, 1, "no guard comes with it")
	require.Equal(t, xemem.CDIDevice, devices[0].Name)

	stop()
	require.NoError(t, <-finished)
}
