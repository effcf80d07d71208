package rootimage

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/api/types"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/verity"
)

// CacheDir is where a node keeps roots. Anything in it may be deleted.
const CacheDir = "/var/lib/skerry/roots"

// Image is a root on the node.
type Image struct {
	Path string `json:"-"`
	Root verity.Root
	// Layers are the folders that it was made from, the lowest first. It is kept while they all exist.
	Layers []string
}

// Provide returns the root of a container. It is made from the image's layers if mounts shows them, and is then
// reused. Otherwise it is made each time from the folder merged.
func Provide(cache string, mounts []*types.Mount, merged string) (Image, error) {
	image, err := provide(cache, lowerLayers(mounts), merged)
	if err != nil {
		return image, fmt.Errorf("cannot make the container's verified root in %s: %w", cache, err)
	}
	return image, nil
}

func lowerLayers(mounts []*types.Mount) (layers []string) {
	if len(mounts) != 1 || mounts[0].Type != "overlay" {
		return nil
	}
	for _, option := range mounts[0].Options {
		if list, found := strings.CutPrefix(option, "lowerdir="); found {
			layers = strings.Split(list, ":")
		}
	}
	slices.Reverse(layers)
	return layers
}

func provide(cache string, layers []string, merged string) (image Image, err error) {
	reusable := len(layers) > 0
	if !reusable {
		layers = []string{filepath.Clean(merged)}
	}
	key, err := identify(layers, reusable)
	if err != nil {
		return image, err
	}
	dir := filepath.Join(cache, key)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return image, err
	}
	locked, err := lock(dir, unix.LOCK_EX)
	if err != nil {
		return image, err
	}
	defer locked.Close()
	prune(cache)
	if image, err = load(dir); err == nil && reusable {
		return image, nil
	}
	return build(dir, layers)
}

// identify tells a layer from a later one at the same path.
func identify(layers []string, withTimes bool) (string, error) {
	key := sha256.New()
	for _, layer := range layers {
		var stat unix.Stat_t
		if err := unix.Stat(layer, &stat); err != nil {
			return "", fmt.Errorf("%s: %w", layer, err)
		}
		if fmt.Fprintf(key, "%q", layer); withTimes {
			fmt.Fprintln(key, stat.Ino, stat.Ctim)
		}
	}
	return fmt.Sprintf("%x", key.Sum(nil)), nil
}

func lock(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

const imageName, recordName = "root.img", "root.json"

func load(dir string) (Image, error) {
	image := Image{Path: filepath.Join(dir, imageName)}
	record, err := os.ReadFile(filepath.Join(dir, recordName))
	if err != nil {
		return image, err
	}
	_, err = os.Stat(image.Path)
	return image, errors.Join(err, json.Unmarshal(record, &image))
}

// build writes the record last, so a root that has one is whole.
func build(dir string, layers []string) (Image, error) {
	image, record := Image{Path: filepath.Join(dir, imageName), Layers: layers}, filepath.Join(dir, recordName)
	// A guest may still be reading the old file.
	if err := errors.Join(os.RemoveAll(record), os.RemoveAll(image.Path)); err != nil {
		return image, err
	}
	tree := NewTree()
	for _, layer := range layers {
		if err := tree.AddFolder(layer); err != nil {
			return image, err
		}
	}
	file, err := os.Create(image.Path)
	if err != nil {
		return image, err
	}
	image.Root, err = tree.Write(file)
	text, encodeErr := json.Marshal(image)
	if err = errors.Join(err, encodeErr, file.Sync(), file.Close()); err != nil {
		return image, errors.Join(err, os.Remove(image.Path))
	}
	return image, os.WriteFile(record, text, 0o600)
}

// prune removes the roots of images that have gone, and what a killed shim has left. A failure only wastes space.
func prune(cache string) {
	isGone := func(path string) bool {
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	}
	dirs, _ := filepath.Glob(filepath.Join(cache, "*"))
	for _, dir := range dirs {
		locked, err := lock(dir, unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			continue
		}
		// An empty folder may be one that another shim is about to lock.
		if image, err := load(dir); !isGone(image.Path) && (err != nil || slices.ContainsFunc(image.Layers, isGone)) {
			_ = os.RemoveAll(dir)
		}
		_ = locked.Close()
	}
}
