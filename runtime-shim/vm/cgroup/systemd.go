package cgroup

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// scope is the unit that systemd's form of a cgroup's name stands for.
// cgroup2.NewSystemd cannot start it, because it puts every unit into system.slice.
type scope struct{ slice, unit string }

func newScope(slice, prefix, name string) (*scope, error) {
	s := &scope{slice: cmp.Or(slice, "system.slice"), unit: prefix + "-" + name + ".scope"}
	if !strings.HasSuffix(s.slice, ".slice") || name == "" || strings.Contains(s.slice+s.unit, "/") {
		return nil, fmt.Errorf("%s:%s:%s names no cgroup of systemd's: write it like system.slice:docker:ID", slice, prefix, name)
	}
	return s, nil
}

// leaf returns a cgroup below the scope, because systemd resets the limits of the scope itself.
// The slice a-b.slice lies in a.slice, and -.slice is the root.
func (s *scope) leaf() string {
	path := "/"
	if stem := strings.TrimSuffix(s.slice, ".slice"); stem != "-" {
		words := strings.Split(stem, "-")
		for i := range words {
			path = filepath.Join(path, strings.Join(words[:i+1], "-")+".slice")
		}
	}
	return filepath.Join(path, s.unit, "vm")
}

func (s *scope) start(ctx context.Context, pid int) error {
	bus, err := systemd.NewWithContext(ctx)
	if err != nil {
		return fmt.Errorf("cannot reach systemd (%w): use the cgroup driver cgroupfs on a node without it", err)
	}
	defer bus.Close()
	properties := []systemd.Property{
		systemd.PropSlice(s.slice),
		systemd.PropPids(uint32(pid)),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "DefaultDependencies", Value: dbus.MakeVariant(false)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}
	finished := make(chan string, 1)
	if _, err := bus.StartTransientUnitContext(ctx, s.unit, "replace", properties, finished); err != nil {
		return err
	}
	select {
	case result := <-finished:
		if result != "done" {
			return fmt.Errorf("systemd's job for %s ended as %q: see `journalctl --unit %[1]s`", s.unit, result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
