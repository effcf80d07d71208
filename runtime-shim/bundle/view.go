package bundle

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/runtime-shim/sysview"
)

// View is the container's stand-in for parts of /sys.
func (b *Bundle) View(machine sysview.Machine) sysview.View {
	return sysview.View{Machine: machine, Dir: filepath.Join(b.Dir, "skerry-sys")}
}

func (b *Bundle) mountView(machine sysview.Machine) error {
	if !b.mounts("/sys") {
		return nil
	}
	mounts, err := b.View(machine).Prepare(b.ownCgroup())
	for _, mount := range mounts {
		b.bind(mount.Source, mount.Destination)
	}
	return err
}

func (b *Bundle) mounts(destination string) bool {
	return slices.ContainsFunc(b.Spec.Mounts, func(m specs.Mount) bool { return filepath.Clean(m.Destination) == destination })
}

// ownCgroup returns the directory in which the container finds its cgroup, or "" if we cannot tell.
func (b *Bundle) ownCgroup() string {
	// A volume that is mounted later may hide the hierarchy, or be the node's.
	mounted := false
	for _, m := range b.Spec.Mounts {
		if destination := filepath.Clean(m.Destination); strings.HasPrefix(sysview.CgroupRoot+"/", destination+"/") {
			mounted = destination == sysview.CgroupRoot && m.Type == "cgroup"
		}
	}
	if !mounted {
		return ""
	}
	linux := b.Spec.Linux
	switch {
	case slices.Contains(linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace}):
		return sysview.CgroupRoot
	case slices.ContainsFunc(linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.CgroupNamespace }):
		return ""
	case b.UsesSystemd():
		return filepath.Join(sysview.CgroupRoot, scopePath(linux.CgroupsPath))
	case filepath.IsAbs(linux.CgroupsPath):
		return filepath.Join(sysview.CgroupRoot, linux.CgroupsPath)
	}
	return ""
}

// scopePath turns a-b.slice:prefix:name into a.slice/a-b.slice/prefix-name.scope.
func scopePath(cgroupsPath string) (path string) {
	parts := strings.Split(cgroupsPath, ":")
	if slice := strings.TrimSuffix(cmp.Or(parts[0], "system"), ".slice"); slice != "-" {
		words := strings.Split(slice, "-")
		for i := range words {
			path = filepath.Join(path, strings.Join(words[:i+1], "-")+".slice")
		}
	}
	return filepath.Join(path, parts[1]+"-"+parts[2]+".scope")
}
