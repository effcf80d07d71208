package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// extrasAnnotation carries what Kata's messages have no field for. The stock agent ignores it.
const extrasAnnotation = "skerry.io/oci-extras"

type extras struct {
	Domainname      string            `json:"domainname,omitempty"`
	Umask           *uint32           `json:"umask,omitempty"`
	DefaultErrnoRet *uint             `json:"defaultErrnoRet,omitempty"`
	Unified         map[string]string `json:"unified,omitempty"`
}

// FromSpec converts a spec that has a process, a root and a Linux section. It leaves out what
// only the node can honour: hooks other than startContainer, the paths of namespaces, and the labels of security modules.
func FromSpec(spec *specs.Spec) (*Spec, error) {
	if spec.Process == nil || spec.Root == nil || spec.Linux == nil {
		return nil, errIncomplete
	}
	more := extras{Domainname: spec.Domainname, Umask: spec.Process.User.Umask}
	if seccomp := spec.Linux.Seccomp; seccomp != nil {
		more.DefaultErrnoRet = seccomp.DefaultErrnoRet
	}
	if resources := spec.Linux.Resources; resources != nil {
		more.Unified = resources.Unified
	}
	encoded, err := json.Marshal(more)
	if err != nil {
		return nil, err
	}
	annotations := map[string]string{}
	maps.Copy(annotations, spec.Annotations)
	annotations[extrasAnnotation] = string(encoded)

	return &Spec{
		Version:  spec.Version,
		Process:  FromProcess(spec.Process),
		Root:     &Root{Path: spec.Root.Path, Readonly: spec.Root.Readonly},
		Hostname: spec.Hostname,
		Mounts: each(spec.Mounts, func(m specs.Mount) *Mount {
			return &Mount{Destination: m.Destination, Source: m.Source, Type: m.Type, Options: m.Options}
		}),
		Hooks:       fromHooks(spec.Hooks),
		Annotations: annotations,
		Linux:       fromLinux(spec.Linux),
	}, nil
}

var errIncomplete = errors.New("the OCI spec needs a process, a root and a linux section")

// OCI undoes FromSpec. The result has a process, a root, a Linux section and resources.
func (s *Spec) OCI() (*specs.Spec, error) {
	if s.GetProcess() == nil || s.GetRoot() == nil || s.GetLinux() == nil {
		return nil, errIncomplete
	}
	var more extras
	if encoded, ok := s.Annotations[extrasAnnotation]; ok {
		if err := json.Unmarshal([]byte(encoded), &more); err != nil {
			return nil, fmt.Errorf("bad annotation %s: %w", extrasAnnotation, err)
		}
	}
	spec := &specs.Spec{
		Version:    s.Version,
		Process:    s.Process.OCI(),
		Root:       &specs.Root{Path: s.Root.Path, Readonly: s.Root.Readonly},
		Hostname:   s.Hostname,
		Domainname: more.Domainname,
		Mounts: each(s.Mounts, func(m *Mount) specs.Mount {
			return specs.Mount{Destination: m.Destination, Source: m.Source, Type: m.Type, Options: m.Options}
		}),
		Hooks:       s.Hooks.oci(),
		Annotations: maps.Clone(s.Annotations),
		Linux:       s.Linux.oci(),
	}
	delete(spec.Annotations, extrasAnnotation)
	spec.Process.User.Umask = more.Umask
	spec.Linux.Resources.Unified = more.Unified
	if spec.Linux.Seccomp != nil {
		spec.Linux.Seccomp.DefaultErrnoRet = more.DefaultErrnoRet
	}
	return spec, nil
}

func fromLinux(l *specs.Linux) *Linux {
	return &Linux{
		Sysctl:      l.Sysctl,
		Resources:   FromResources(l.Resources),
		CgroupsPath: l.CgroupsPath,
		Namespaces: each(l.Namespaces, func(n specs.LinuxNamespace) *LinuxNamespace {
			return &LinuxNamespace{Type: string(n.Type)}
		}),
		Devices: each(l.Devices, func(d specs.LinuxDevice) *LinuxDevice {
			return &LinuxDevice{
				Path: d.Path, Type: d.Type, Major: d.Major, Minor: d.Minor,
				FileMode: uint32(required(d.FileMode, 0)), UID: required(d.UID, 0), GID: required(d.GID, 0),
			}
		}),
		Seccomp:           fromSeccomp(l.Seccomp),
		RootfsPropagation: l.RootfsPropagation,
		MaskedPaths:       l.MaskedPaths,
		ReadonlyPaths:     l.ReadonlyPaths,
	}
}

func (l *Linux) oci() *specs.Linux {
	return &specs.Linux{
		Sysctl:      maps.Clone(l.Sysctl),
		Resources:   l.Resources.OCI(),
		CgroupsPath: l.CgroupsPath,
		Namespaces: each(l.Namespaces, func(n *LinuxNamespace) specs.LinuxNamespace {
			return specs.LinuxNamespace{Type: specs.LinuxNamespaceType(n.Type)}
		}),
		Devices: each(l.Devices, func(d *LinuxDevice) specs.LinuxDevice {
			return specs.LinuxDevice{
				Path: d.Path, Type: d.Type, Major: d.Major, Minor: d.Minor,
				FileMode: optional(os.FileMode(d.FileMode), 0), UID: optional(d.UID, 0), GID: optional(d.GID, 0),
			}
		}),
		Seccomp:           l.Seccomp.oci(),
		RootfsPropagation: l.RootfsPropagation,
		MaskedPaths:       l.MaskedPaths,
		ReadonlyPaths:     l.ReadonlyPaths,
	}
}
