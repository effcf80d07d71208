package plugin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const (
	kubeletSocket   = "kubelet.sock"
	registerTimeout = 10 * time.Second
	registerPause   = 250 * time.Millisecond
)

// endpoint offers one resource to the kubelet.
type endpoint struct {
	name   string
	plugin api.DevicePluginServer
}

// serve keeps the resource registered. A kubelet that starts deletes every socket in the directory,
// and then creates its own.
func (e endpoint) serve(ctx context.Context, dir string) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	if err := watcher.Add(dir); err != nil {
		return fmt.Errorf("cannot watch %s: %w: mount the kubelet's directory there", dir, err)
	}
	for ctx.Err() == nil {
		if err := e.serveOneKubelet(ctx, dir, watcher); err != nil {
			return err
		}
	}
	return nil
}

// serveOneKubelet returns when another kubelet has started, or the context is done.
func (e endpoint) serveOneKubelet(ctx context.Context, dir string, watcher *fsnotify.Watcher) error {
	socket := filepath.Join(dir, "skerry-"+path.Base(e.name)+".sock")
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	// Closing removes the socket, which must be done before the next one takes its name.
	defer listener.Close()
	server := grpc.NewServer()
	api.RegisterDevicePluginServer(server, e.plugin)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	attempt, pause := time.After(0), registerPause
	for {
		select {
		case <-attempt:
			if err := e.register(ctx, socket); err != nil {
				slog.Warn("cannot register with the kubelet yet", "resource", e.name, "error", err)
				attempt, pause = time.After(pause), min(2*pause, registerTimeout)
			} else {
				slog.Info("registered with the kubelet", "resource", e.name)
			}
		case event := <-watcher.Events:
			if event.Has(fsnotify.Create) && filepath.Base(event.Name) == kubeletSocket {
				return nil
			}
		case err := <-watcher.Errors:
			return fmt.Errorf("cannot watch %s: %w", dir, err)
		case <-ctx.Done():
			return nil
		}
	}
}

func (e endpoint) register(ctx context.Context, socket string) error {
	options, err := e.plugin.GetDevicePluginOptions(ctx, &api.Empty{})
	if err != nil {
		return err
	}
	connection, err := grpc.NewClient("unix:"+filepath.Join(filepath.Dir(socket), kubeletSocket),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	_, err = api.NewRegistrationClient(connection).Register(ctx, &api.RegisterRequest{
		Version:      api.Version,
		Endpoint:     filepath.Base(socket),
		ResourceName: e.name,
		Options:      options,
	})
	return errors.Join(err, connection.Close())
}
