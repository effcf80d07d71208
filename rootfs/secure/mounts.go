package secure

import (
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/protocol"
)

// systemMounts replace whatever the node asks for at their paths.
var systemMounts = []specs.Mount{
	{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "noexec", "nodev"}},
	{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=65536k"}},
	{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"}},
	{Destination: "/dev/mqueue", Type: "mqueue", Source: "mqueue", Options: []string{"nosuid", "noexec", "nodev"}},
	{Destination: policy.ShmPath, Type: "bind", Source: protocol.ShmDir, Options: []string{"rbind"}},
	{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"nosuid", "noexec", "nodev", "ro"}},
	{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup", Options: []string{"nosuid", "noexec", "nodev", "ro"}},
}

// mounts gives a container all of its policy's volumes in memory, and those of the node that the node offers.
// From storages and shm, the options of the pod's /dev/shm, it takes only sizes.
func mounts(asked []specs.Mount, storages []*protocol.Storage, shm []string, rules []policy.Mount) (built []specs.Mount, needed []*protocol.Storage, err error) {
	offered := map[string]specs.Mount{}
	for _, mount := range asked {
		at := path.Join("/", mount.Destination)
		if !slices.ContainsFunc(rules, func(rule policy.Mount) bool { return rule.Path == at }) &&
			!slices.ContainsFunc(systemMounts, func(system specs.Mount) bool { return system.Destination == at }) {
			return nil, nil, denied("a mount at %q"+writeAgain, at)
		}
		offered[at] = mount
	}
	built = slices.Clone(systemMounts)
	needed = append(needed, inMemory(protocol.ShmDir, slices.Concat(shm, offered[policy.ShmPath].Options), "noexec"))
	for _, rule := range rules {
		offer, isOffered := offered[rule.Path]
		mount := specs.Mount{Destination: rule.Path, Type: "bind", Options: []string{"rbind", "nosuid", "nodev"}}
		switch {
		case rule.From == policy.FromMemory:
			volume := path.Join(protocol.EphemeralDir, rule.Volume)
			mount.Source = path.Join(volume, rule.SubPath)
			needed = append(needed, inMemory(volume, slices.Concat(optionsAt(storages, volume), offer.Options)), protocol.Folder(mount.Source, "mode=1777"))
		case rule.From == policy.FromImage || !isOffered:
			continue
		case !isShared(offer.Source):
			return nil, nil, denied("the mount at %q, unless it is a volume of the node's"+writeAgain, rule.Path)
		default:
			// Links inside it lead no further than the container's root, and ConfigMaps need them.
			mount.Source, mount.Options = offer.Source, append(mount.Options, "symfollow")
		}
		if rule.ReadOnly || rule.From == policy.FromNode && (slices.Contains(offer.Options, "ro") || slices.Contains(offer.Options, "rro")) {
			mount.Options = append(mount.Options, "ro")
		}
		built = append(built, mount)
	}
	return built, needed, nil
}

func optionsAt(storages []*protocol.Storage, mountPoint string) []string {
	for _, storage := range storages {
		if storage.GetMountPoint() == mountPoint {
			return storage.Options
		}
	}
	return nil
}

func inMemory(mountPoint string, asked []string, options ...string) *protocol.Storage {
	for _, option := range asked {
		if size, found := strings.CutPrefix(option, "size="); found && policy.IsName(size) {
			options = append(options, option)
			break
		}
	}
	return protocol.InMemory(mountPoint, append(options, "nosuid", "nodev", "mode=1777")...)
}
