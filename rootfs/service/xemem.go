package service

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
)

// provideXemem loads XEMEM's modules when the first container has its device. Other guests are spared them.
func provideXemem(moduleDir string, devices []specs.LinuxDevice) error {
	if !slices.ContainsFunc(devices, func(d specs.LinuxDevice) bool {
		return d.Major == protocol.XememMajor && d.Minor == protocol.XememMinor
	}) {
		return nil
	}
	for _, name := range []string{"skerry.ko", "xemem.ko"} {
		if err := LoadModule(moduleDir, name); err != nil {
			return err
		}
	}
	return nil
}

// LoadModule does nothing if the kernel has the module already.
func LoadModule(dir, name string) error {
	image, err := os.ReadFile(filepath.Join(dir, name))
	if err == nil {
		err = unix.InitModule(image, "")
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("cannot load %s: %w; build the guest's root with the modules of the node's kernel", name, err)
	}
	return nil
}
