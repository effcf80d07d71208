// Package vm runs the node's side of a VM: its share, network, cgroup and back ends.
package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"

	"github.com/containerd/cgroups/v3/cgroup2/stats"
	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/report"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/vm/cgroup"
	"skerry.io/skerry/runtime-shim/vm/child"
	"skerry.io/skerry/runtime-shim/vm/namespace"
	"skerry.io/skerry/runtime-shim/vm/share"
	"skerry.io/skerry/runtime-shim/xemem"
)

// Config describes a VM.
type Config struct {
	// Enclave was created with HostsGuest. New takes it over, on failure too.
	Enclave pool.Enclave
	// Dir is a folder for the VM alone. New makes it, and Close removes it.
	Dir string
	// Cgroup is an OCI spec's cgroupsPath, in either driver's form, and Resources are that spec's.
	Cgroup    string
	Resources *specs.LinuxResources
	// NetNS is the path of a network namespace, or "" for a new one.
	NetNS string
	// Secure is that of the enclave's request.
	Secure bool
}

// node says where the parts of a VM are.
type node struct{ holder, devices, kernel, root, measurement, cgroups string }

var thisNode = node{pool.HolderPath, pool.DevicesPath, pool.GuestKernelPath, pool.GuestRootPath, pool.MeasurementPath, cgroup.Root}

// Machine is a VM. The fields above mu do not change once New has returned.
type Machine struct {
	node    node
	dir     string
	enclave pool.Enclave
	netns   *namespace.Namespace
	cgroup  *cgroup.Group
	holder  *child.Child
	share   *share.Share
	// commandLine is set for a secure guest.
	commandLine string
	// life ends when the VM begins to end, and done is closed when it has.
	life context.Context
	die  context.CancelFunc
	done chan struct{}
	err  error // Set before done is closed.

	mu       sync.Mutex
	launched bool // Guarded by mu.
	running  undo // What ends with the VM. Guarded by mu.
	held     undo // What stays until Close. Guarded by mu.
	folder   undo // What goes only when all else has. Guarded by mu.
}

// New prepares a VM, whose guest does not run before Boot.
func New(ctx context.Context, config Config) (*Machine, error) { return thisNode.prepare(ctx, config) }

func (n node) prepare(ctx context.Context, config Config) (*Machine, error) {
	m := &Machine{node: n, enclave: config.Enclave, done: make(chan struct{})}
	m.life, m.die = context.WithCancel(context.Background())
	m.running.push(m.enclave.Close)
	if err := m.setUp(ctx, config); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	go m.watchHolder()
	return m, nil
}

func (m *Machine) setUp(ctx context.Context, config Config) (err error) {
	if err := m.node.checkFiles(); err != nil {
		return err
	}
	if config.Secure {
		if m.commandLine, err = m.node.secureCommandLine(); err != nil {
			return err
		}
	}
	if m.cgroup, err = cgroup.Parse(m.node.cgroups, config.Cgroup); err != nil {
		return err
	}
	if err := m.cgroup.CheckUnused(); err != nil {
		return err
	}
	if m.netns, err = podNamespace(config.NetNS); err != nil {
		return err
	}
	m.held.push(m.netns.Close)

	if m.dir, err = filepath.Abs(config.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return err
	}
	m.folder.push(func() error { return removeDir(m.dir) })
	if err := (record{Cgroup: config.Cgroup, NetNS: config.NetNS}).write(m.dir); err != nil {
		return err
	}

	if m.holder, err = child.Start(m.netns, exec.Command(m.node.holder)); err != nil {
		return err
	}
	m.running.push(m.holder.Kill)
	m.held.push(m.cgroup.Remove)
	if err := m.cgroup.Create(ctx, m.holder.Pid(), config.Resources); err != nil {
		return err
	}
	if m.share, err = share.New(filepath.Join(m.dir, shareName)); err != nil {
		return err
	}
	m.held.push(m.share.Close)
	return nil
}

func (n node) checkFiles() error {
	for _, file := range []string{n.holder, n.devices, n.kernel, n.root} {
		if _, err := os.Stat(file); err != nil {
			return fmt.Errorf("this node lacks a part of a VM (%w): run `skerry check` on it", err)
		}
	}
	return nil
}

func (n node) secureCommandLine() (string, error) {
	text, err := os.ReadFile(n.measurement)
	if err != nil {
		return "", fmt.Errorf("this node lacks a part of a secure VM (%w): run `skerry check` on it", err)
	}
	measurement, err := report.ParseMeasurement(text)
	if err != nil {
		return "", fmt.Errorf("%s: %w", n.measurement, err)
	}
	return measurement.CommandLine, nil
}

func podNamespace(path string) (*namespace.Namespace, error) {
	if path == "" {
		return namespace.New(namespace.Network)
	}
	netns, err := namespace.Open(namespace.Network, path)
	if err != nil {
		return nil, err
	}
	ours, err := netns.IsOurs()
	if ours {
		err = fmt.Errorf("%s is the node's own network, which a VM would take away: give the VM a network namespace of its own", path)
	}
	if err != nil {
		return nil, errors.Join(err, netns.Close())
	}
	return netns, nil
}

// Pid names an idle process in the VM's cgroup and network namespace, which lives as long as the VM.
func (m *Machine) Pid() int { return m.holder.Pid() }

// Share shows the guest a file, or a folder with the mounts that are below it now. The name is a plain file name.
func (m *Machine) Share(name, source string, readOnly bool) (guestPath string, err error) {
	if err := m.share.Add(name, source, readOnly); err != nil {
		return "", err
	}
	return path.Join(protocol.ShareDir, name), nil
}

// Unshare undoes Share. It does nothing for a name that is not shared.
func (m *Machine) Unshare(name string) error { return m.share.Remove(name) }

// JoinXemem puts the guest in the XEMEM group to which Pid has been admitted. Only the first call counts.
func (m *Machine) JoinXemem() error {
	info, err := m.enclave.Info()
	if err != nil {
		return err
	}
	return xemem.Join(xemem.DevicePath, m.Pid(), info.ID)
}

// Metrics describes what the VM uses of the node's Linux.
func (m *Machine) Metrics() (*stats.Metrics, error) { return m.cgroup.Metrics() }
