package guestspec

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/continuity/fs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"skerry.io/skerry/runtime-shim/bundle"
)

// makeMountPoints prepares a root that the guest cannot write to: it creates the mount points and the working
// directory, as runc would. It runs before the guest sees the root, so no link can change meanwhile.
func makeMountPoints(b *bundle.Bundle) error {
	root := inBundle(b, b.Spec.Root.Path)
	var covered []string
	for _, mount := range append(slices.Clone(b.Spec.Mounts), specs.Mount{Destination: b.Spec.Process.Cwd}) {
		target, err := fs.RootPath(root, mount.Destination)
		if err == nil && !slices.ContainsFunc(covered, func(dir string) bool { return strings.HasPrefix(target, dir+"/") }) {
			err = create(target, isBind(mount) && !isFolder(inBundle(b, mount.Source)))
		}
		if err != nil {
			return fmt.Errorf("cannot create %s in the read-only root: %w: add it to the image, or choose another path", mount.Destination, err)
		}
		covered = append(covered, target)
	}
	return nil
}

func isFolder(path string) bool {
	stat, err := os.Stat(path)
	return err == nil && stat.IsDir()
}

func create(path string, file bool) error {
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	if !file {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}
