// Package bundle reads an OCI bundle, and edits it so that runc starts the proxy in place of the program.
// All that it writes lies in the bundle's directory, which containerd removes with the container.
package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/sysview"
)

// Paths inside the container.
const (
	proxyPath  = "/dev/.skerry/proxy"
	socketPath = "/dev/.skerry/socket"
)

// Bundle is a container's directory and its specification.
type Bundle struct {
	Dir  string
	Spec specs.Spec
}

// Load reads a bundle.
func Load(dir string) (*Bundle, error) {
	b := &Bundle{Dir: dir}
	data, err := os.ReadFile(b.configPath())
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &b.Spec); err != nil {
		return nil, fmt.Errorf("cannot parse %s: %w", b.configPath(), err)
	}
	if b.Spec.Linux == nil || b.Spec.Process == nil {
		return nil, errors.New("the container's specification has no linux or no process section: use a Linux image")
	}
	return b, nil
}

// Save writes the specification back, for runc.
func (b *Bundle) Save() error {
	data, err := json.Marshal(&b.Spec)
	if err != nil {
		return err
	}
	return os.WriteFile(b.configPath(), data, 0o600)
}

func (b *Bundle) configPath() string { return filepath.Join(b.Dir, "config.json") }

// Socket is where the container's proxies expect the shim to listen.
func (b *Bundle) Socket() string { return filepath.Join(b.Dir, "skerry.sock") }

// ErrNoCommand refuses a process without arguments.
var ErrNoCommand = errors.New("there is no command to run: give one, or use an image with an entry point")

// Proxied returns a process that runs the given one through the proxy.
func Proxied(process *specs.Process) (*specs.Process, error) {
	if len(process.Args) == 0 {
		return nil, ErrNoCommand
	}
	proxied := *process
	proxied.Args = append([]string{proxyPath}, process.Args...)
	return &proxied, nil
}

// EnterEnclave makes the container run in an enclave, through the node's proxy.
func (b *Bundle) EnterEnclave(proxy string, machine sysview.Machine) (err error) {
	if _, err := os.Stat(proxy); err != nil {
		return fmt.Errorf("cannot find the proxy: %w: reinstall Skerry on the node", err)
	}
	if b.Spec.Process, err = Proxied(b.Spec.Process); err != nil {
		return err
	}
	b.bind(proxy, proxyPath)
	b.bind(b.Socket(), socketPath)
	// The proxy installs the filter itself, with an exception for its own calls.
	b.Spec.Linux.Seccomp = nil
	return b.mountView(machine)
}

func (b *Bundle) bind(source, destination string) {
	b.Spec.Mounts = append(b.Spec.Mounts, specs.Mount{
		Type: "bind", Source: source, Destination: destination,
		Options: []string{"bind", "ro", "nosuid", "nodev"},
	})
}

// RemoveGuard removes the hook that stops other runtimes from starting a container that holds a
// grant, and tells whether it was there.
func (b *Bundle) RemoveGuard() bool {
	hooks := b.Spec.Hooks
	if hooks == nil {
		return false
	}
	before := len(hooks.CreateRuntime)
	hooks.CreateRuntime = slices.DeleteFunc(hooks.CreateRuntime, runs(pool.GuardCommand))
	return len(hooks.CreateRuntime) < before
}

// HasXemem tells whether the container has XEMEM's CDI device. The hook shows that, and /dev/xpmem does
// not: every privileged container has it.
func (b *Bundle) HasXemem() bool {
	return b.Spec.Hooks != nil && slices.ContainsFunc(b.Spec.Hooks.CreateRuntime, runs("admit"))
}

func runs(subcommand string) func(specs.Hook) bool {
	return func(hook specs.Hook) bool {
		return hook.Path == pool.CommandPath && slices.Contains(hook.Args, subcommand)
	}
}

// UsesSystemd tells whether the container's cgroup is named as slice:prefix:name.
func (b *Bundle) UsesSystemd() bool {
	path := b.Spec.Linux.CgroupsPath
	return !strings.HasPrefix(path, "/") && strings.Count(path, ":") == 2
}
