package shim

import (
	"context"
	"os"
	"path/filepath"
	"time"

	task "github.com/containerd/containerd/api/runtime/task/v3"
	runctask "github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2/task"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/shim"
	"github.com/containerd/containerd/v2/pkg/shutdown"
	"github.com/containerd/containerd/v2/plugins"
	"github.com/containerd/log"
	"github.com/containerd/plugin"

	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/vmtask"
)

// class is what differs between the runtimes that this binary serves.
type class struct {
	name string
	// reaps tells whether containerd's library collects the shim's children, as runc's service needs.
	reaps      bool
	newService func(context.Context, node, shim.Publisher, shutdown.Service) (task.TTRPCTaskService, error)
	// cleanUp removes what a dead shim has left of the container in the working directory.
	cleanUp func(ctx context.Context, runc shim.Shim, id string) (shim.StopStatus, error)
}

var kitten = class{
	name:  "kitten",
	reaps: true,
	newService: func(ctx context.Context, n node, publisher shim.Publisher, stopper shutdown.Service) (_ task.TTRPCTaskService, err error) {
		s := newService(publisher, n)
		s.runcService, err = runctask.NewTaskService(ctx, exitGate{publisher, s}, stopper)
		return s, err
	},
	cleanUp: func(ctx context.Context, runc shim.Shim, id string) (shim.StopStatus, error) {
		return runc.Stop(ctx, id)
	},
}

var palacios, hafnium = vmClass("palacios", false), vmClass("hafnium", true)

func vmClass(name string, secure bool) class {
	newService := func(ctx context.Context, n node, publisher shim.Publisher, stopper shutdown.Service) (task.TTRPCTaskService, error) {
		namespace, err := namespaces.NamespaceRequired(ctx)
		used := vmtask.Node{OpenPool: n.openPool, Image: n.image, Kubelet: n.kubelet, Machine: n.machine, Root: "/", Secure: secure}
		return vmtask.New(used, namespace, publisher, stopper.Shutdown), err
	}
	return class{name: name, newService: newService, cleanUp: cleanUpVM}
}

func cleanUpVM(ctx context.Context, _ shim.Shim, id string) (shim.StopStatus, error) {
	dir, err := os.Getwd()
	if err != nil {
		return shim.StopStatus{}, err
	}
	// After an error containerd would report an exit status of its own.
	if err := vmtask.Cleanup(ctx, id, filepath.Join(filepath.Dir(dir), id)); err != nil {
		log.G(ctx).WithError(err).Warn("trouble while cleaning up after a dead shim")
	}
	return shim.StopStatus{ExitStatus: int(vmtask.KilledStatus), ExitedAt: time.Now()}, nil
}

// classVariable tells the class to the process that `start` leaves running. That is started under the
// binary's own name, and not under that of the link.
const classVariable = "SKERRY_SHIM_CLASS"

// chooseClass clears the variable, so that hooks and their children do not inherit it.
func chooseClass(program string) class {
	defer func() { _ = os.Unsetenv(classVariable) }()
	for _, c := range []class{palacios, hafnium} {
		if filepath.Base(program) == "containerd-shim-"+c.name+"-v2" || os.Getenv(classVariable) == c.name {
			return c
		}
	}
	return kitten
}

func (c class) configure(config *shim.Config) {
	config.NoReaper, config.NoSubreaper = !c.reaps, !c.reaps
}

func (c class) startService(ic *plugin.InitContext) (any, error) {
	publisher, err := ic.GetByID(plugins.EventPlugin, "publisher")
	if err != nil {
		return nil, err
	}
	stopper, err := ic.GetByID(plugins.InternalPlugin, "shutdown")
	if err != nil {
		return nil, err
	}
	service, err := c.newService(ic.Context, node{
		openPool: func() (pool.Pool, error) { return pool.Open(pool.DevicePath) },
		image:    pool.ImagePath,
		proxy:    pool.ProxyPath,
		proc:     "/proc",
		kubelet:  grant.Kubelet{Root: grant.KubeletRoot},
	}, publisher.(shim.Publisher), stopper.(shutdown.Service))
	return taskAPI{service}, err
}
