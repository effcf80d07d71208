package policy

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// ShmPath is in the guest's memory, whether or not a policy lists it.
const ShmPath = "/dev/shm"

// Refusal begins the error of a request that a policy forbids.
const Refusal = "the policy does not allow "

// Check refuses what a guest could not enforce.
func (p *Policy) Check() error {
	if len(p.Containers) == 0 {
		return errors.New("it has no containers: add one")
	}
	for i := range p.Containers {
		c := &p.Containers[i]
		if !IsName(c.Name) || p.Container(c.Name) != c {
			return fmt.Errorf("a container has the name %q: give each its own, of letters, digits, '_', '.' and '-'", c.Name)
		}
		if err := c.check(); err != nil {
			return fmt.Errorf("container %q: %w", c.Name, err)
		}
	}
	return nil
}

// IsName is true of what can be a file's name and a command's argument, and mean nothing more.
func IsName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && len(name) <= 255 && strings.Contains(alphanumeric, name[:1]) && strings.Trim(name, alphanumeric+"_.-") == ""
}

func (c *Container) check() error {
	switch {
	case c.Root.Blocks == 0:
		return errors.New("it has no root: `skerry policy` computes that from the image")
	case len(c.Args) == 0:
		return errors.New("it has no args: give a command, or use an image with an entry point")
	case !path.IsAbs(c.Cwd):
		return fmt.Errorf("its cwd is %q: give an absolute path", c.Cwd)
	}
	names := slices.Clone(c.NodeEnv)
	for _, variable := range c.Env {
		name, _, found := strings.Cut(variable, "=")
		if !found || name == "" || slices.Contains(names, name) {
			return fmt.Errorf("its env has %q: write NAME=VALUE, and name each variable once in env and nodeEnv", name)
		}
		names = append(names, name)
	}
	for i, m := range c.Mounts {
		if err := m.check(c.Mounts[:i]); err != nil {
			return fmt.Errorf("the mount %q %w", m.Path, err)
		}
	}
	return nil
}

func (m Mount) check(earlier []Mount) error {
	isSystem := slices.ContainsFunc([]string{"/dev", "/proc", "/sys"}, func(dir string) bool { return within(m.Path, dir) })
	isUsual := m.Path == ShmPath && m.From == FromMemory || m.Path == "/dev/termination-log"
	switch {
	case !path.IsAbs(m.Path) || path.Clean(m.Path) != m.Path || m.Path == "/":
		return errors.New("needs an absolute path below /, with no '..' and no slash at its end")
	case isSystem && !isUsual:
		return errors.New("lies in /dev, /proc or /sys: move it, or for /dev/shm use a volume in memory")
	case !slices.Contains([]string{FromNode, FromMemory, FromImage}, m.From):
		return fmt.Errorf("is from %q: write %s, %s or %s", m.From, FromNode, FromMemory, FromImage)
	case m.From == FromMemory && (!IsName(m.Volume) || m.SubPath != "" && !filepath.IsLocal(m.SubPath)):
		return errors.New("needs a volume's name, and a subPath must stay inside that")
	case m.From != FromMemory && m.Volume+m.SubPath != "":
		return errors.New("is not from memory: remove its volume and subPath")
	}
	for _, other := range earlier {
		if within(other.Path, m.Path) {
			return fmt.Errorf("would hide %q: list each path once, and the outer one first", other.Path)
		}
		if within(m.Path, other.Path) && other.From == FromNode {
			return fmt.Errorf("lies in the node's volume %q, where the node could lead it anywhere: move one of them", other.Path)
		}
	}
	return nil
}

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }
