package guestspec

import (
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/rootimage"
)

// Guest is the VM as one of its containers finds it.
type Guest struct {
	// Sandbox is the specification of the pod's sandbox, or of the VM's only container.
	Sandbox *specs.Spec
	// Share makes a file or folder of the node visible, and returns its path in the guest.
	Share func(source string, readOnly bool) (string, error)
	// Blocks counts the VM's memory, and Granted the container's part of it.
	Blocks, Granted int
	// Image is set for a secure guest. It makes a root that the guest can verify, of the one in a folder.
	Image func(root string) (rootimage.Image, error)
}

// CreateSandbox returns the first request to a guest.
func CreateSandbox(id string, sandbox *specs.Spec) (*protocol.CreateSandboxRequest, error) {
	request := &protocol.CreateSandboxRequest{SandboxId: id, Hostname: sandbox.Hostname, Storages: []*protocol.Storage{protocol.SharedFolder()}}
	if source := podShm(sandbox); source != "" {
		shm, err := tmpfsLike(source, protocol.ShmDir, "noexec", "nosuid", "nodev")
		if err != nil {
			return nil, err
		}
		request.Storages = append(request.Storages, shm)
	}
	return request, nil
}

// CreateContainer shares the container's root, which must be mounted, and its volumes. It leaves the bundle as it is.
func (g Guest) CreateContainer(id string, b *bundle.Bundle) (request *protocol.CreateContainerRequest, err error) {
	request = &protocol.CreateContainerRequest{ContainerId: id, ExecId: id}
	spec, linux, root := b.Spec, *b.Spec.Linux, *b.Spec.Root
	spec.Linux, spec.Root, spec.Mounts, spec.Annotations = &linux, &root, nil, nil

	linux.Resources, linux.RootfsPropagation = g.resources(linux.Resources), ""
	if linux.Devices, err = devices(&linux, b.HasXemem()); err != nil {
		return nil, err
	}
	// The agent chooses these two, as Kata's does.
	linux.Namespaces = slices.DeleteFunc(slices.Clone(linux.Namespaces), func(namespace specs.LinuxNamespace) bool {
		return namespace.Type == specs.NetworkNamespace || namespace.Type == specs.PIDNamespace
	})
	joined, _ := Namespace(&b.Spec, specs.PIDNamespace)
	request.SandboxPidns = joined != ""

	for _, mount := range b.Spec.Mounts {
		if isBind(mount) {
			var storages []*protocol.Storage
			if mount, storages, err = g.volume(b, mount); err != nil {
				return nil, err
			}
			request.Storages = append(request.Storages, storages...)
		}
		spec.Mounts = append(spec.Mounts, mount)
	}
	if g.Image == nil {
		root.Path, err = g.sharedRoot(b)
	} else {
		spec.Annotations = map[string]string{protocol.NameAnnotation: b.Spec.Annotations[protocol.NameAnnotation]}
		root.Path, err = g.verifiedRoot(b, request)
	}
	if err != nil {
		return nil, err
	}
	request.OCI, err = protocol.FromSpec(&spec)
	return request, err
}

func (g Guest) sharedRoot(b *bundle.Bundle) (string, error) {
	if b.Spec.Root.Readonly {
		if err := makeMountPoints(b); err != nil {
			return "", err
		}
	}
	return g.Share(inBundle(b, b.Spec.Root.Path), b.Spec.Root.Readonly)
}

func (g Guest) verifiedRoot(b *bundle.Bundle, request *protocol.CreateContainerRequest) (string, error) {
	image, err := g.Image(inBundle(b, b.Spec.Root.Path))
	if err != nil {
		return "", err
	}
	shared, err := g.Share(image.Path, true)
	storage := protocol.VerifiedRoot(request.ContainerId, shared, image.Root)
	request.Storages = append(request.Storages, storage)
	return storage.MountPoint, err
}

func inBundle(b *bundle.Bundle, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(b.Dir, path)
}

// resources keeps the limits that are about the container. Those on CPU and memory are about its share of the node.
func (g Guest) resources(native *specs.LinuxResources) *specs.LinuxResources {
	limits := &specs.LinuxResources{}
	if native != nil {
		limits.Devices, limits.Pids = native.Devices, native.Pids
		const killTogether = "memory.oom.group"
		if value, found := native.Unified[killTogether]; found {
			limits.Unified = map[string]string{killTogether: value}
		}
	}
	if g.Granted > 0 {
		limits.Memory = &specs.LinuxMemory{Limit: new(g.memoryLimit())}
	}
	return limits
}

// memoryLimit has each container pay for the guest's kernel and agent in proportion to its grant. The limits
// then fit in the guest together, so a hog meets its own before it can take a neighbour's memory.
func (g Guest) memoryLimit() int64 {
	total := int64(g.Blocks) * abi.BlockSize
	kept := min(80<<20+total/32, total/2)
	if g.Image != nil {
		kept += abi.GuestWindowSize
	}
	return (total - kept) / int64(g.Blocks) * int64(g.Granted)
}
