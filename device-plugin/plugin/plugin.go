// Package plugin reports the pool and XEMEM to the kubelet. It keeps no state: the module knows what enclaves
// hold, and the kubelet knows what it has assigned.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"skerry.io/skerry/runtime-shim/grant"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/xemem"
)

// The guard is a CDI device that comes with every grant, and grants nothing. Its hook fails, and
// only our shim removes it: a pod that forgets its RuntimeClass cannot run on Linux unnoticed.
const (
	guardDevice = "skerry.io/grant=guard"
	guardSpec   = `{
  "cdiVersion": "0.5.0",
  "kind": "skerry.io/grant",
  "devices": [{
    "name": "guard",
    "containerEdits": {"hooks": [{"hookName": "createRuntime", "path": "` + pool.CommandPath + `", "args": ["skerry", "` + pool.GuardCommand + `"]}]}
  }]
}
`
)

// reviewInterval is how often withheld tokens are checked against what the kubelet has assigned.
const reviewInterval = 5 * time.Second

// Run serves the pool's two resources, and XEMEM if its device exists, until the context is done.
func Run(ctx context.Context, p pool.Pool, kubelet grant.Kubelet, cdiDir, xememDevice string) (err error) {
	spec := filepath.Join(cdiDir, "skerry.json")
	if err := writeAtomically(spec, guardSpec); err != nil {
		return fmt.Errorf("cannot write the CDI specification: %w", err)
	}
	defer func() { err = errors.Join(err, os.Remove(spec)) }()

	choices := &lastChoice{}
	cores, blocks := newResource(grant.CoresResource, choices), newResource(grant.BlocksResource, choices)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return report(running, p, kubelet, cores, blocks) })
	endpoints := []endpoint{{cores.name, cores}, {blocks.name, blocks}}
	if _, err := os.Stat(xememDevice); err == nil {
		endpoints = append(endpoints, endpoint{xemem.Resource, xememTokens{}})
	} else {
		slog.Warn("not offering "+xemem.Resource+": load xemem.ko, and then delete this pod", "error", err)
	}
	for _, e := range endpoints {
		group.Go(func() error { return e.serve(running, filepath.Join(kubelet.Root, "device-plugins")) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// report passes each state of the pool to the resources.
func report(ctx context.Context, p pool.Pool, kubelet grant.Kubelet, cores, blocks *resource) error {
	for ctx.Err() == nil {
		state, err := p.State()
		if err != nil {
			return err
		}
		var assigned grant.Grant
		withheld := withheldBlocks(state)
		if len(withheld) > 0 {
			if assigned, err = kubelet.Assigned(ctx); err != nil {
				slog.Warn("withholding memory without knowing which tokens pods hold", "error", err)
			}
		}
		cores.choices.observe(state)
		cores.update(coreDevices(state))
		blocks.update(blockDevices(state, withheld, assigned.Blocks))
		if err := waitForChange(ctx, p, len(withheld) > 0); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func waitForChange(ctx context.Context, p pool.Pool, review bool) error {
	if review {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, reviewInterval)
		defer cancel()
	}
	if err := p.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// writeAtomically keeps containerd, which watches the directory, from reading half a file.
func writeAtomically(path, content string) error {
	if err := os.WriteFile(path+".new", []byte(content), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
