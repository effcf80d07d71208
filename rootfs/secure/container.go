package secure

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/protocol"
)

const writeAgain = ": start it as the policy says, or write the policy again"

// rebuild returns the request that the policy describes, if the node has asked for the same. Of the node's
// request it keeps the id, the limits, and where the node's files are. It drops the seccomp filter and the rlimits,
// with which the node could falsify system calls.
func (g *Guard) rebuild(asked *protocol.CreateContainerRequest, rules *policy.Container, image *protocol.Storage) (*protocol.CreateContainerRequest, error) {
	spec, err := asked.OCI.OCI()
	if err != nil {
		return nil, denied("this container: %v", err)
	}
	root, _ := image.Root()
	switch {
	case root != rules.Root || !isShared(image.Source):
		return nil, denied("the image with the root %s for container %q, only %s"+writeAgain, root, rules.Name, rules.Root)
	case spec.Root.Readonly != rules.ReadOnlyRoot:
		return nil, denied("readOnlyRoot to be %t"+writeAgain, spec.Root.Readonly)
	case asked.SandboxPidns:
		return nil, denied("a shared pid namespace: remove shareProcessNamespace")
	case len(spec.Linux.Devices) > 0:
		return nil, denied("devices, or a privileged container: remove them")
	case spec.Hooks != nil:
		return nil, denied("hooks in the guest: remove them")
	}
	image = protocol.VerifiedRoot(asked.ContainerId, image.Source, rules.Root)
	built := &specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: image.MountPoint, Readonly: rules.ReadOnlyRoot},
		Linux: &specs.Linux{
			Namespaces:    []specs.LinuxNamespace{{Type: specs.CgroupNamespace}},
			MaskedPaths:   []string{"/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"},
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
			Resources:     limits(asked.OCI.Linux.Resources).OCI(),
		},
	}
	built.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}}
	if together := "memory.oom.group"; spec.Linux.Resources.Unified[together] == "1" {
		built.Linux.Resources.Unified = map[string]string{together: "1"}
	}
	if built.Linux.Sysctl, err = sysctls(spec.Linux.Sysctl, g.policy.Sysctls); err != nil {
		return nil, err
	}
	if built.Process, err = process(spec.Process, rules, g.policy.Allow); err != nil {
		return nil, err
	}
	request := &protocol.CreateContainerRequest{ContainerId: asked.ContainerId, ExecId: asked.ContainerId}
	if built.Mounts, request.Storages, err = mounts(spec.Mounts, asked.Storages, g.shm, rules.Mounts); err != nil {
		return nil, err
	}
	request.Storages = append(request.Storages, image)
	request.OCI, err = protocol.FromSpec(built)
	return request, err
}

func isShared(source string) bool {
	return source == path.Join(protocol.ShareDir, path.Base(source)) && policy.IsName(path.Base(source))
}

func limits(asked *protocol.LinuxResources) *protocol.LinuxResources {
	return &protocol.LinuxResources{Memory: asked.GetMemory(), Pids: asked.GetPids()}
}

// usualSysctls are what containerd sets for every pod.
var usualSysctls = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0", "net.ipv4.ping_group_range": "0 2147483647"}

func sysctls(asked, allowed map[string]string) (map[string]string, error) {
	all := maps.Clone(usualSysctls)
	maps.Copy(all, allowed)
	for name, value := range asked {
		if fixed, found := all[name]; !found || value != fixed {
			return nil, denied("the sysctl %s=%s"+writeAgain, name, value)
		}
	}
	return all, nil
}

func process(asked *specs.Process, rules *policy.Container, allow policy.Allow) (*specs.Process, error) {
	asSet := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	capabilities := asSet(cmp.Or(asked.Capabilities, &specs.LinuxCapabilities{}).Bounding)
	switch user := rules.User; {
	case !slices.Equal(asked.Args, rules.Args):
		return nil, denied("the command %q, only %q"+writeAgain, asked.Args, rules.Args)
	case path.Clean(asked.Cwd) != path.Clean(rules.Cwd):
		return nil, denied("the working directory %q, only %q"+writeAgain, asked.Cwd, rules.Cwd)
	case asked.User.UID != user.UID || asked.User.GID != user.GID:
		return nil, denied("the user %d:%d, only %d:%d"+writeAgain, asked.User.UID, asked.User.GID, user.UID, user.GID)
	case !slices.Equal(capabilities, asSet(rules.Capabilities)):
		return nil, denied("the capabilities %v, only %v"+writeAgain, capabilities, rules.Capabilities)
	case asked.NoNewPrivileges != rules.NoNewPrivileges:
		return nil, denied("noNewPrivileges to be %t"+writeAgain, asked.NoNewPrivileges)
	case asked.Terminal && !allow.Stdin:
		return nil, denied("a terminal: write it with --allow stdin")
	}
	env, err := environment(asked, rules)
	return &specs.Process{
		Args: rules.Args, Env: env, Cwd: rules.Cwd, Terminal: asked.Terminal, ConsoleSize: asked.ConsoleSize,
		User:            specs.User{UID: rules.User.UID, GID: rules.User.GID, AdditionalGids: rules.User.Groups},
		Capabilities:    &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		NoNewPrivileges: rules.NoNewPrivileges,
		// A core file could land in a volume of the node's.
		Rlimits: []specs.POSIXRlimit{{Type: "RLIMIT_CORE"}},
	}, err
}

// serviceLink matches the variables that the kubelet adds for each Service, which no policy can foresee.
var serviceLink = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)?)$`)
})

func environment(asked *specs.Process, rules *policy.Container) ([]string, error) {
	env := slices.Clone(rules.Env)
	isSet := func(name string) bool {
		return slices.ContainsFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
	}
	// The last value of a name counts.
	seen := map[string]bool{}
	for _, variable := range slices.Backward(asked.Env) {
		name, _, hasValue := strings.Cut(variable, "=")
		switch {
		case seen[name] || slices.Contains(rules.Env, variable):
		case !isSet(name) && (hasValue && slices.Contains(rules.NodeEnv, name) || asked.Terminal && variable == "TERM=xterm"):
			env = append(env, variable)
		case isSet(name) || !serviceLink().MatchString(name):
			return nil, denied("this value of the variable %q"+writeAgain, name)
		}
		seen[name] = true
	}
	return env, nil
}
