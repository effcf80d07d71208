// Package shim starts and removes the shim of every class. It also has the task service of the kitten class:
// that of containerd's runc shim, with an enclave added to each container that holds a grant.
package shim

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	bootstrap "github.com/containerd/containerd/api/runtime/bootstrap/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2/manager"
	"github.com/containerd/containerd/v2/pkg/shim"
	"github.com/containerd/containerd/v2/plugins"
	"github.com/containerd/plugin"
	"github.com/containerd/plugin/registry"

	"skerry.io/skerry/runtime-shim/bundle"
)

// Run is the shim's main function.
func Run() {
	class := chooseClass(os.Args[0])
	registry.Register(&plugin.Registration{
		Type:     plugins.TTRPCPlugin,
		ID:       "task",
		Requires: []plugin.Type{plugins.EventPlugin, plugins.InternalPlugin},
		InitFn:   class.startService,
	})
	shim.RunShim(context.Background(), portableManager{manager.NewShimManager("io.containerd." + class.name + ".v2"), class}, class.configure)
}

// portableManager starts shims in the way that every containerd since 1.7 understands.
type portableManager struct {
	shim.Shim
	class class
}

func (m portableManager) Start(ctx context.Context, params *bootstrap.BootstrapParams) (*bootstrap.BootstrapResult, error) {
	// Before 2.3, containerd sends runtime options where the parameters now go, and those can
	// happen to parse. The flags are right in every version.
	if params.ContainerdGrpcAddress == "" {
		params.InstanceID = flag.Lookup("id").Value.String()
		params.ContainerdGrpcAddress = flag.Lookup("address").Value.String()
	}
	address := sandboxShim(flag.Lookup("namespace").Value.String())
	if address == "" {
		if err := os.Setenv(classVariable, m.class.name); err != nil {
			return nil, err
		}
		result, err := m.Shim.Start(ctx, params)
		if err != nil {
			return nil, err
		}
		address = result.Address
	}
	// Our caller prints the result as protobuf, which only 2.3 reads. An empty one prints as nothing.
	answer := map[string]any{"version": 2, "address": address, "protocol": "ttrpc"}
	return &bootstrap.BootstrapResult{}, json.NewEncoder(os.Stdout).Encode(answer)
}

// Stop cleans up after a shim that has died. Its enclaves ended when Linux closed its descriptors.
func (m portableManager) Stop(ctx context.Context, id string) (shim.StopStatus, error) {
	if address := shimAddress("."); address != "" && !listens(address) {
		// The socket is gone already if the shim ended by itself.
		_ = shim.RemoveSocket(address)
	}
	return m.class.cleanUp(ctx, m.Shim, id)
}

// Info ignores the runtime options, which runc's manager rejects unless they are of its own type.
func (m portableManager) Info(ctx context.Context, _ io.Reader) (*types.RuntimeInfo, error) {
	return m.Shim.Info(ctx, strings.NewReader(""))
}

// sandboxShim returns the address of the shim that runs the pod of the container in this directory, if
// there is one. runc's manager gives that shim 100 ms to answer, and on a busy node starts a second.
func sandboxShim(namespace string) string {
	b, err := bundle.Load(".")
	if err != nil {
		return ""
	}
	cri, inPod := b.CRI(namespace)
	if !inPod || cri.IsSandbox || !filepath.IsLocal(cri.SandboxID) {
		return ""
	}
	if address := shimAddress(filepath.Join("..", cri.SandboxID)); listens(address) {
		return address
	}
	return ""
}

// shimAddress returns the address that containerd has noted in a bundle, or "".
func shimAddress(dir string) string {
	var started struct{ Address string }
	if data, err := os.ReadFile(filepath.Join(dir, "bootstrap.json")); err != nil || json.Unmarshal(data, &started) != nil {
		return ""
	}
	return started.Address
}

// listens needs no time limit: a Unix socket accepts or refuses at once.
func listens(address string) bool {
	connection, err := net.Dial("unix", strings.TrimPrefix(address, "unix://"))
	return err == nil && connection.Close() == nil
}
