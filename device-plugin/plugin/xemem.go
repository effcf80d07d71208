package plugin

import (
	"context"
	"strconv"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"skerry.io/skerry/runtime-shim/xemem"
)

// xememTokenCount allows nine containers in each of the 110 pods that a kubelet runs by default.
const xememTokenCount = 1024

// xememTokens offers /dev/xpmem. Any number of containers can have it, but the kubelet hands out only
// what it can count. The tokens have no NUMA node, so they never steer the topology manager.
type xememTokens struct {
	api.UnimplementedDevicePluginServer
}

func (xememTokens) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{}, nil
}

func (xememTokens) ListAndWatch(_ *api.Empty, stream grpc.ServerStreamingServer[api.ListAndWatchResponse]) error {
	list := &api.ListAndWatchResponse{}
	for token := range xememTokenCount {
		list.Devices = append(list.Devices, &api.Device{ID: "x" + strconv.Itoa(token), Health: api.Healthy})
	}
	if err := stream.Send(list); err != nil {
		return err
	}
	// The kubelet takes the end of the stream for the end of the plugin.
	<-stream.Context().Done()
	return nil
}

func (xememTokens) Allocate(_ context.Context, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	return allocation(request, xemem.CDIDevice), nil
}
