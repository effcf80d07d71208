package grant

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// KubeletRoot is the kubelet's usual state directory.
const KubeletRoot = "/var/lib/kubelet"

const (
	kubeletTimeout = 10 * time.Second
	rateLimitPause = 100 * time.Millisecond
	maxAnswerBytes = 64 << 20
)

var errNoKubelet = errors.New("the kubelet is not running")

// Kubelet reads the kubelet's own record of what it has assigned. No pod can write to that.
type Kubelet struct{ Root string }

// PodName identifies a pod.
type PodName struct{ Namespace, Name, UID string }

// Pod returns the grants of one pod.
//
// The device manager's checkpoint comes first, because PodResources omits ordinary init containers
// and cannot tell a pod from its namesake. But the checkpoint's format is no public promise, so
// PodResources has the last word on a pod that seems to hold nothing.
func (k Kubelet) Pod(ctx context.Context, name PodName) (Pod, error) {
	if pod := k.readCheckpoint(name.UID); len(pod) > 0 {
		return pod, nil
	}
	listed, err := k.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the pod's grant: %w: the kubelet must run with its root at %s", err, k.Root)
	}
	pod := Pod{}
	for _, p := range listed {
		if p.Namespace != name.Namespace || p.Name != name.Name {
			continue
		}
		for _, container := range p.Containers {
			for _, devices := range container.Devices {
				pod.add(container.Name, devices.ResourceName, devices.DeviceIds)
			}
		}
	}
	return pod, nil
}

// Assigned returns all that live pods hold, whether their containers run yet or not.
// On a node without a running kubelet that is nothing.
func (k Kubelet) Assigned(ctx context.Context) (Grant, error) {
	listed, err := k.list(ctx)
	if err != nil && !errors.Is(err, errNoKubelet) {
		return Grant{}, fmt.Errorf("cannot learn what the kubelet has assigned: %w: check the kubelet and try again", err)
	}
	const everyone = ""
	all := Pod{everyone: {}}
	for _, p := range listed {
		for _, container := range p.Containers {
			for _, devices := range container.Devices {
				all.add(everyone, devices.ResourceName, devices.DeviceIds)
			}
		}
	}
	return *all[everyone], nil
}

// readCheckpoint returns nothing if the file is missing or of a form that we do not know.
func (k Kubelet) readCheckpoint(uid string) Pod {
	var checkpoint struct {
		Data struct {
			PodDeviceEntries []struct {
				PodUID, ContainerName, ResourceName string
				DeviceIDs                           map[string][]string // By NUMA node.
			}
		}
	}
	data, err := os.ReadFile(filepath.Join(k.Root, "device-plugins/kubelet_internal_checkpoint"))
	if err != nil || json.Unmarshal(data, &checkpoint) != nil {
		return nil
	}
	pod := Pod{}
	for _, entry := range checkpoint.Data.PodDeviceEntries {
		if entry.PodUID == uid {
			for _, ids := range entry.DeviceIDs {
				pod.add(entry.ContainerName, entry.ResourceName, ids)
			}
		}
	}
	return pod
}

func (k Kubelet) list(ctx context.Context) ([]*podresources.PodResources, error) {
	// gRPC would hide why a connection failed, and so whether there is a kubelet at all.
	socket, err := net.Dial("unix", filepath.Join(k.Root, "pod-resources/kubelet.sock"))
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errNoKubelet
	} else if err != nil {
		return nil, err
	}
	defer socket.Close()
	connection, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return socket, nil }))
	if err != nil {
		return nil, err
	}
	defer connection.Close()

	ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
	defer cancel()
	client := podresources.NewPodResourcesListerClient(connection)
	for {
		answer, err := client.List(ctx, &podresources.ListPodResourcesRequest{}, grpc.MaxCallRecvMsgSize(maxAnswerBytes))
		if status.Code(err) != codes.ResourceExhausted {
			return answer.GetPodResources(), err
		}
		time.Sleep(rateLimitPause)
	}
}
