// Package policygen writes the policy that allows a pod or a docker-style run, and nothing else. It foresees what
// the kubelet, containerd and nerdctl will ask of the guest. Where it is wrong, the guest refuses and says why.
package policygen

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/signal"
	"github.com/moby/sys/user"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/runtime-shim/rootimage"
)

// Container is what a user says of one. The image has the rest.
type Container struct {
	// Of this, Args are those after the entry point, and User has only further groups.
	policy.Container
	// Entrypoint replaces the image's, and its command too.
	Entrypoint []string
	// RunAs has the form USER[:GROUP], with names or numbers. Either part may be empty.
	RunAs                             string
	AddCapabilities, DropCapabilities []string
}

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var defaultCapabilities = strings.Fields("CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP SETPCAP " +
	"NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE")

// nodeFiles are mounted in every container.
var nodeFiles = []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}

// Write completes a policy with its containers.
func Write(ctx context.Context, images *Images, p policy.Policy, containers []Container) (*policy.Policy, error) {
	p.Version = policy.Version
	for _, c := range containers {
		image, err := images.get(ctx, c.Image)
		if err != nil {
			return nil, err
		}
		rules, err := c.complete(image)
		if err != nil {
			return nil, fmt.Errorf("container %q: %w", c.Name, err)
		}
		p.Containers = append(p.Containers, rules)
	}
	return &p, p.Check()
}

func (c Container) complete(image *image) (rules policy.Container, err error) {
	rules = c.Container
	rules.Root, rules.Cwd = image.root, cmp.Or(c.Cwd, image.WorkingDir, "/")
	switch {
	case len(c.Entrypoint) > 0:
		rules.Args = slices.Concat(c.Entrypoint, c.Args)
	case len(c.Args) > 0:
		rules.Args = slices.Concat(image.Entrypoint, c.Args)
	default:
		rules.Args = slices.Concat(image.Entrypoint, image.Cmd)
	}
	rules.Env, rules.NodeEnv = c.environment(image)
	rules.Mounts = c.mounts(image)
	if err := checkThroughLinks(rules.Mounts, image.tree); err != nil {
		return rules, err
	}
	if rules.Capabilities, err = c.capabilities(); err != nil {
		return rules, err
	}
	stop, err := signal.ParseSignal(cmp.Or(image.StopSignal, "TERM"))
	if err != nil {
		return rules, fmt.Errorf("the image's stop signal: %w", err)
	}
	rules.Signals = []uint32{uint32(stop)}
	rules.User, err = c.user(image)
	return rules, err
}

func variableName(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

func (c Container) environment(image *image) (env, nodeEnv []string) {
	nodeEnv = c.NodeEnv
	if !slices.ContainsFunc(c.Env, func(variable string) bool { return variableName(variable) == "HOSTNAME" }) {
		nodeEnv = append(slices.Clone(nodeEnv), "HOSTNAME")
	}
	for _, variable := range slices.Concat([]string{defaultPath}, image.Env, c.Env) {
		name := variableName(variable)
		env = slices.DeleteFunc(env, func(earlier string) bool { return variableName(earlier) == name })
		if !slices.Contains(nodeEnv, name) {
			env = append(env, variable)
		}
	}
	return env, slices.Compact(slices.Sorted(slices.Values(nodeEnv)))
}

func (c Container) mounts(image *image) []policy.Mount {
	byPath := map[string]policy.Mount{}
	for _, name := range nodeFiles {
		byPath[name] = policy.Mount{Path: name, From: policy.FromNode}
	}
	// The node would keep these on its own disk.
	for volume := range image.Volumes {
		byPath[path.Join("/", volume)] = policy.Mount{Path: path.Join("/", volume), From: policy.FromImage}
	}
	for _, mount := range c.Mounts {
		mount.Path = path.Clean(mount.Path)
		byPath[mount.Path] = mount
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b policy.Mount) int { return strings.Compare(a.Path, b.Path) })
}

// checkThroughLinks finds a mount that lies in a volume of the node's only by a link, as /var/run does in /run.
func checkThroughLinks(mounts []policy.Mount, tree *rootimage.Tree) error {
	for i, outer := range mounts {
		volume, err := tree.Resolve(outer.Path)
		if err != nil {
			return err
		}
		for j, inner := range mounts {
			for name := inner.Path; i != j && outer.From == policy.FromNode && name != "/" && name != "."; name = path.Dir(name) {
				if place, _ := tree.Resolve(name); strings.HasPrefix(place+"/", volume+"/") {
					return fmt.Errorf("the mount %q lies in the node's volume %q, where the node could lead it anywhere: move one of them", inner.Path, outer.Path)
				}
			}
		}
	}
	return nil
}

func (c Container) capabilities() ([]string, error) {
	plain := func(names []string) (all []string) {
		for _, name := range names {
			all = append(all, strings.TrimPrefix(strings.ToUpper(name), "CAP_"))
		}
		return all
	}
	added, dropped := plain(c.AddCapabilities), plain(c.DropCapabilities)
	if slices.Contains(added, "ALL") {
		return nil, errors.New("it adds ALL capabilities: name those that it needs")
	}
	if !slices.Contains(dropped, "ALL") {
		added = append(added, defaultCapabilities...)
	}
	kept := []string{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(added))) {
		if !slices.Contains(dropped, name) {
			kept = append(kept, "CAP_"+name)
		}
	}
	return kept, nil
}

func (c Container) user(image *image) (policy.User, error) {
	lookUp := func(name string) (*user.ExecUser, error) {
		return user.GetExecUser(name, nil, bytes.NewReader(image.passwd), bytes.NewReader(image.group))
	}
	name := cmp.Or(c.RunAs, image.User)
	if strings.HasPrefix(name, ":") {
		owner, _, _ := strings.Cut(image.User, ":")
		name = owner + name
	}
	found, err := lookUp(name)
	if err != nil {
		return policy.User{}, fmt.Errorf("the image does not know the user %q: %w: give numbers", name, err)
	}
	groups := append(slices.Clone(c.User.Groups), uint32(found.Gid))
	// The groups that list the user count even if the main one is chosen.
	if member, err := lookUp(strconv.Itoa(found.Uid)); err == nil {
		for _, group := range member.Sgids {
			groups = append(groups, uint32(group))
		}
	}
	return policy.User{UID: uint32(found.Uid), GID: uint32(found.Gid), Groups: slices.Compact(slices.Sorted(slices.Values(groups)))}, nil
}
