package policygen

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"skerry.io/skerry/rootfs/policy"
)

// The fields of Kubernetes' PodSpec that bear on a policy.
type (
	podSpec struct {
		InitContainers, Containers   []podContainer
		Volumes                      []podVolume
		ShareProcessNamespace        bool
		AutomountServiceAccountToken *bool
		SecurityContext              struct {
			identity
			FSGroup            *uint32
			SupplementalGroups []uint32
			Sysctls            []struct{ Name, Value string }
		}
	}
	podVolume struct {
		Name     string
		EmptyDir struct{ Medium string }
	}
	podContainer struct {
		Name, Image, WorkingDir, TerminationMessagePath string
		Command, Args                                   []string
		Env                                             []struct {
			Name, Value string
			ValueFrom   *struct{}
		}
		EnvFrom, VolumeDevices []struct{}
		VolumeMounts           []struct {
			Name, MountPath, SubPath, SubPathExpr string
			ReadOnly                              bool
		}
		SecurityContext struct {
			identity
			Privileged, ReadOnlyRootFilesystem bool
			AllowPrivilegeEscalation           *bool
			Capabilities                       struct{ Add, Drop []string }
		}
		LivenessProbe, ReadinessProbe, StartupProbe action
		Lifecycle                                   struct{ PostStart, PreStop action }
	}
	identity struct{ RunAsUser, RunAsGroup *uint32 }
	action   struct{ Exec struct{ Command []string } }
)

// Describe returns the pod's containers and sysctls.
func (m *Manifest) Describe() (containers []Container, sysctls map[string]string, err error) {
	var pod podSpec
	text, err := json.Marshal(m.pod["spec"])
	if err = cmp.Or(err, json.Unmarshal(text, &pod)); err != nil {
		return nil, nil, fmt.Errorf("the pod's spec is not valid: %w", err)
	}
	if pod.ShareProcessNamespace {
		return nil, nil, errors.New("no policy allows shareProcessNamespace: remove it")
	}
	sysctls = map[string]string{}
	for _, sysctl := range pod.SecurityContext.Sysctls {
		sysctls[sysctl.Name] = sysctl.Value
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		described, err := pod.describe(&c)
		if err != nil {
			return nil, nil, fmt.Errorf("container %q: %w", c.Name, err)
		}
		containers = append(containers, described)
	}
	return containers, sysctls, nil
}

func (pod *podSpec) describe(from *podContainer) (c Container, err error) {
	own, shared := from.SecurityContext, pod.SecurityContext
	switch {
	case own.Privileged || len(from.VolumeDevices) > 0:
		return c, errors.New("no policy allows a privileged container, or volumeDevices: add the capabilities that it needs instead")
	case len(from.EnvFrom) > 0:
		return c, errors.New("envFrom would let the node set any variable: name each in env, with valueFrom")
	}
	c.Name, c.Image, c.Cwd, c.ReadOnlyRoot = from.Name, from.Image, from.WorkingDir, own.ReadOnlyRootFilesystem
	c.AddCapabilities, c.DropCapabilities = own.Capabilities.Add, own.Capabilities.Drop
	c.NoNewPrivileges = own.AllowPrivilegeEscalation != nil && !*own.AllowPrivilegeEscalation
	if uid := cmp.Or(own.RunAsUser, shared.RunAsUser); uid != nil {
		c.RunAs = fmt.Sprint(*uid)
	}
	if gid := cmp.Or(own.RunAsGroup, shared.RunAsGroup); gid != nil {
		c.RunAs += fmt.Sprint(":", *gid)
	}
	if c.User.Groups = slices.Clone(shared.SupplementalGroups); shared.FSGroup != nil {
		c.User.Groups = append(c.User.Groups, *shared.FSGroup)
	}

	known := variables{values: map[string]*string{}}
	for _, variable := range from.Env {
		if variable.ValueFrom != nil {
			c.NodeEnv, known.values[variable.Name] = append(c.NodeEnv, variable.Name), nil
		} else {
			value := known.expand(variable.Value)[0]
			c.Env, known.values[variable.Name] = append(c.Env, variable.Name+"="+value), &value
		}
	}
	c.Entrypoint, c.Args = known.expand(from.Command...), known.expand(from.Args...)
	probe := func(a action) []string { return known.expand(a.Exec.Command...) }
	c.Commands = [][]string{
		probe(from.StartupProbe), probe(from.LivenessProbe), probe(from.ReadinessProbe),
		from.Lifecycle.PostStart.Exec.Command, from.Lifecycle.PreStop.Exec.Command,
	}
	c.Commands = slices.DeleteFunc(c.Commands, func(command []string) bool { return len(command) == 0 })
	c.Mounts, err = pod.mounts(from)
	return c, cmp.Or(known.err, err)
}

func (pod *podSpec) mounts(from *podContainer) ([]policy.Mount, error) {
	mounts := []policy.Mount{{Path: cmp.Or(from.TerminationMessagePath, "/dev/termination-log"), From: policy.FromNode}}
	if automount := pod.AutomountServiceAccountToken; automount == nil || *automount {
		mounts = append(mounts, policy.Mount{Path: "/var/run/secrets/kubernetes.io/serviceaccount", From: policy.FromNode, ReadOnly: true})
	}
	for _, m := range from.VolumeMounts {
		mount := policy.Mount{Path: m.MountPath, From: policy.FromNode, ReadOnly: m.ReadOnly}
		if slices.ContainsFunc(pod.Volumes, func(v podVolume) bool { return v.Name == m.Name && v.EmptyDir.Medium == "Memory" }) {
			if m.SubPathExpr != "" {
				return nil, fmt.Errorf("a policy cannot foresee the subPathExpr of %s: use subPath", m.MountPath)
			}
			mount.From, mount.Volume, mount.SubPath = policy.FromMemory, m.Name, m.SubPath
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

// variables expands $(NAME) as the kubelet does. A nil value is one that the node chooses.
type variables struct {
	values map[string]*string
	err    error
}

func (v *variables) expand(texts ...string) (expanded []string) {
	reference := regexp.MustCompile(`\$(\$|\([^)]*\))`)
	for _, text := range texts {
		expanded = append(expanded, reference.ReplaceAllStringFunc(text, func(match string) string {
			if match == "$$" {
				return "$"
			}
			value, found := v.values[strings.TrimSuffix(match[2:], ")")]
			if value != nil {
				return *value
			}
			if found {
				v.err = fmt.Errorf("%s would let the node choose part of a command or a value: have the program read that variable", match)
			}
			return match
		}))
	}
	return expanded
}
