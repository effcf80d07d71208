package admission

import (
	"errors"
	"fmt"
	"path/filepath"

	"tags.cncf.io/container-device-interface/pkg/cdi"

	"skerry.io/skerry/runtime-shim/bundle"
	"skerry.io/skerry/runtime-shim/xemem"
)

// Inject gives the CDI device to a container that names a group in an annotation, unless it has the
// device already. A pod's container gets it only from the kubelet. root stands for the node's "/".
func Inject(b *bundle.Bundle, root string) error {
	name, asked := b.Spec.Annotations[xemem.GroupKey]
	if !asked || bundle.MayBeInPod(b.Spec.Annotations) {
		return nil
	}
	if err := checkName("annotation", name); err != nil {
		return err
	}
	if b.HasXemem() {
		return nil
	}
	cache, err := loadSpecs(root)
	if err != nil {
		return err
	}
	if _, err := cache.InjectDevices(&b.Spec, xemem.CDIDevice); err != nil {
		return fmt.Errorf("cannot give the container XEMEM: %w: load %s on the node, or remove the annotation %s", err, xemem.ModulePath, xemem.GroupKey)
	}
	return b.Save()
}

// FindSpec returns the file that defines the CDI device.
func FindSpec(root string) (string, error) {
	cache, err := loadSpecs(root)
	if err != nil {
		return "", err
	}
	return cache.GetDevice(xemem.CDIDevice).GetSpec().GetPath(), nil
}

// loadSpecs reads the directories that containerd and nerdctl read, and fails if our device is in neither.
func loadSpecs(root string) (*cdi.Cache, error) {
	cache, err := cdi.NewCache(cdi.WithAutoRefresh(false),
		cdi.WithSpecDirs(filepath.Join(root, cdi.DefaultStaticDir), filepath.Join(root, cdi.DefaultDynamicDir)))
	if err != nil {
		return nil, err
	}
	// Another vendor's broken file is no reason to fail, so faults are told only if the device is missing.
	if cache.GetDevice(xemem.CDIDevice) == nil {
		missing := fmt.Errorf("no CDI specification defines %s: install skerry-xemem.json in %s", xemem.CDIDevice, cdi.DefaultStaticDir)
		return nil, errors.Join(missing, cache.Refresh())
	}
	return cache, nil
}
