// Command skerry-device-plugin reports the node's pool to the kubelet.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"skerry.io/skerry/device-plugin/plugin"
	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/xemem"
)

func main() {
	if err := run(); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run() error {
	deviceDir := flag.String("device-dir", filepath.Dir(pool.DevicePath), "the directory that holds the modules' devices")
	kubeletDir := flag.String("kubelet-dir", grant.KubeletRoot, "the directory that holds the kubelet's device-plugins and pod-resources")
	cdiDir := flag.String("cdi-dir", "/var/run/cdi", "the directory where containerd looks for CDI specifications")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	p, err := pool.Open(filepath.Join(*deviceDir, filepath.Base(pool.DevicePath)))
	if err != nil {
		return err
	}
	xememDevice := filepath.Join(*deviceDir, filepath.Base(xemem.DevicePath))
	return errors.Join(plugin.Run(ctx, p, grant.Kubelet{Root: *kubeletDir}, *cdiDir, xememDevice), p.Close())
}
