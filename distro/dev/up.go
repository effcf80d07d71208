package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"skerry.io/skerry/distro/nodeconfig"
)

func upCommand() *cobra.Command {
	s := spec{Memory: 4 << 30}
	var noKubernetes bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "up",
		Short: "Start the cluster, and wait until it is ready",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			s.Kubernetes = !noKubernetes
			if !command.Flags().Changed("nodes") {
				s.Nodes = len(s.Arches)
			}
			s.fillPool(command.Flags().Changed("pool-cores"), command.Flags().Changed("pool-memory"))
			if err := s.check(); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not ready after %s; a slow machine may need a longer --timeout", timeout))
			defer cancel()
			return up(ctx, s)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&s.Arches, "arch", []string{"amd64"}, "amd64 or arm64; the nodes take a list in turn")
	flags.IntVar(&s.Nodes, "nodes", 0, "number of nodes (default one for each --arch)")
	flags.StringVar(&s.CPUModel, "cpu-model", "", "QEMU's CPU model, such as max")
	flags.StringVar(&s.Firmware, "firmware", directBoot, "how an arm64 node boots: direct, uefi (both with a device tree) or uefi-acpi")
	flags.StringVar(&s.RootImage, "root-image", "", "a squashfs to boot in place of the node image")
	flags.BoolVar(&s.NoMonitor, "no-monitor", false, "boot arm64 nodes without the monitor and the SMMU")
	flags.IntVar(&s.CPUs, "cpus", 4, "logical CPUs of each node")
	flags.Var(sizeFlag{&s.Memory}, "memory", "memory of each node")
	flags.IntVar(&s.Pool.Cores, "pool-cores", 0, "cores in each node's pool; 0 for no pool (default half)")
	flags.Var(sizeFlag{&s.Pool.Memory}, "pool-memory", "memory in each node's pool; 0 for no pool (default half)")
	flags.BoolVar(&s.SMT, "smt", false, "pair the CPUs as two threads of one core")
	flags.IntVar(&s.NUMANodes, "numa", 1, "NUMA nodes in each node")
	flags.StringVar(&s.KernelArgs, "kernel-args", "", "more boot arguments for Linux")
	flags.StringVar(&s.QEMUPlugin, "qemu-plugin", "", "a TCG plugin for each node's emulator, as /PATH[,NAME=VALUE...]")
	flags.StringArrayVar(&s.QEMUDevices, "qemu-device", nil, "one more device for each node, as QEMU's -device takes it")
	flags.StringVar(&s.CPUManagerPolicy, "cpu-manager-policy", "none", "the kubelet's CPU manager policy: none or static")
	flags.BoolVar(&noKubernetes, "no-kubernetes", false, "run only containerd, for 'dev run'")
	flags.BoolVar(&s.Metrics, "metrics", false, "run metrics-server, for 'kubectl top'")
	flags.BoolVar(&s.Online, "online", false, "give the nodes a route out, to pull images")
	flags.DurationVar(&timeout, "timeout", 10*time.Minute, "how long to wait for the cluster")
	return command
}

func up(ctx context.Context, s spec) error {
	c, err := selectedCluster()
	if err != nil {
		return err
	}
	c.Spec = s
	if err := c.findBuild(); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(c.dir), 0o700); err != nil {
		return err
	}
	starting, err := claim(c.dir + ".lock")
	if err != nil {
		return err
	}
	defer starting.Close()
	if c.supervisorPID() != 0 {
		return fmt.Errorf("cluster %q is already running; stop it with 'skerry dev down', or set %s to start another",
			filepath.Base(c.dir), clusterVariable)
	}
	err = c.start(ctx, initPatience)
	if errors.Is(err, errStalled) {
		fmt.Fprintf(os.Stderr, "Linux did not reach init in %s; booting once more\n", initPatience)
		err = c.start(ctx, forever)
	}
	return err
}

// start leaves nothing running if it fails.
func (c *cluster) start(ctx context.Context, patience time.Duration) error {
	if err := c.prepare(); err != nil {
		return err
	}
	supervisor, err := c.startSupervisor()
	if err != nil {
		return err
	}
	if err := c.becomeReady(ctx, patience); err != nil {
		_ = supervisor.Signal(syscall.SIGTERM)
		_, _ = supervisor.Wait()
		return fmt.Errorf("%w\nThe cluster was stopped. 'skerry dev console' shows the node's log, and the others are in %s", err, c.dir)
	}
	return nil
}

// findBuild finds the checkout that this program was built in, as bin/skerry.
func (c *cluster) findBuild() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.Checkout = filepath.Dir(filepath.Dir(self))
	if c.Spec.RootImage != "" {
		if c.Spec.RootImage, err = filepath.Abs(c.Spec.RootImage); err != nil {
			return err
		}
		if _, err := os.Stat(c.Spec.RootImage); err != nil {
			return fmt.Errorf("--root-image: %w", err)
		}
	}
	if _, err := os.Stat(filepath.Join(c.Checkout, metricsProgram)); c.Spec.Metrics && err != nil {
		return fmt.Errorf("--metrics: %w; run 'make metrics-server'", err)
	}
	for _, n := range c.nodes() {
		for _, path := range []string{n.built(n.bootImage()), n.rootImage()} {
			if _, err := os.Stat(path); err != nil {
				return fmt.Errorf("%s is missing; run 'make build ARCH=%s', and use that checkout's bin/skerry", path, n.archName())
			}
		}
	}
	return nil
}

// prepare replaces whatever an earlier cluster left in the state folder.
func (c *cluster) prepare() error {
	err := os.RemoveAll(c.dir)
	if err != nil {
		return err
	}
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return err
	}
	var ca *authority
	if c.Spec.Kubernetes {
		if ca, err = c.prepareControlPlane(); err != nil {
			return err
		}
	}
	for _, n := range c.nodes() {
		if err := n.prepare(ca); err != nil {
			return err
		}
	}
	return c.save()
}

type stage struct {
	title string
	run   func(context.Context) error
}

func (c *cluster) becomeReady(ctx context.Context, patience time.Duration) error {
	boot := func(ctx context.Context) error { return c.awaitBoot(ctx, patience) }
	stages := []stage{{fmt.Sprintf("Booting %d node(s)", c.Spec.Nodes), boot}}
	if c.Spec.Online {
		stages = append(stages, stage{"Connecting to the outside", c.startUplink})
	}
	if c.Spec.Kubernetes {
		stages = append(stages, c.kubernetesStages()...)
	}
	start := time.Now()
	for _, stage := range stages {
		fmt.Fprintf(os.Stderr, "[%3.0fs] %s\n", time.Since(start).Seconds(), stage.title)
		if err := stage.run(ctx); err != nil {
			return err
		}
	}
	fmt.Fprintf(os.Stderr, "[%3.0fs] The cluster is ready\n", time.Since(start).Seconds())
	return nil
}

// fatal marks an error that waiting will not mend.
type fatal struct{ error }

// await polls until ready returns nil or a fatal error, or a process of the cluster ends.
func (c *cluster) await(ctx context.Context, interval time.Duration, ready func() error) error {
	for {
		err := ready()
		if _, isFatal := errors.AsType[fatal](err); err == nil || isFatal {
			return err
		}
		if trouble := tail(c.path(supervisorLog), 10); trouble != "" {
			return errors.New(trouble)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", context.Cause(ctx), err)
		case <-time.After(interval):
		}
	}
}

// While Linux starts its CPUs, one of QEMU's local APICs is now and then left with an interrupt in service
// for good, and the boot stalls. Linux otherwise reaches init in seconds.
const (
	initPatience = time.Minute
	forever      = time.Duration(math.MaxInt64)
)

var errStalled error = fatal{errors.New("the boot has stalled before init")}

func (c *cluster) awaitBoot(ctx context.Context, patience time.Duration) error {
	start := time.Now()
	for _, n := range c.nodes() {
		err := c.await(ctx, 100*time.Millisecond, func() error {
			console, _ := os.ReadFile(n.path(consoleLog))
			overdue := n.arch().mayStall && time.Since(start) > patience
			if err := bootState(string(console), overdue); err != nil {
				return err
			}
			return n.run(ctx, strings.NewReader(""), io.Discard, "true")
		})
		if err != nil {
			return fmt.Errorf("%s: %w", n.name(), err)
		}
	}
	return nil
}

// bootState reads a console log. It returns nil once the node is ready. If overdue, init should have spoken by now.
func bootState(console string, overdue bool) error {
	for _, failure := range []string{nodeconfig.FailedMessage, "Kernel panic"} {
		// The serial port is slow, so wait for the end of the line.
		if _, rest, found := strings.Cut(console, failure); found && strings.Contains(rest, "\n") {
			return fatal{fmt.Errorf("the console ends with:\n%s", lastLines(console, 25))}
		}
	}
	if overdue && !strings.Contains(console, "init: ") {
		return errStalled
	}
	if !strings.Contains(console, nodeconfig.ReadyMessage) {
		return errors.New("still booting")
	}
	return nil
}
