package policygen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"skerry.io/skerry/rootfs/verity"
	"skerry.io/skerry/runtime-shim/rootimage"
)

var arm64 = platforms.OnlyStrict(oci.Platform{OS: "linux", Architecture: "arm64"})

// image is what a policy needs of one.
type image struct {
	oci.ImageConfig
	root          verity.Root
	passwd, group []byte
	// tree still has its names and links, but not its content.
	tree *rootimage.Tree
}

// Images finds images in archives, or else in their registries.
type Images struct {
	dir      string
	store    content.Store
	archived map[string]oci.Descriptor
	read     map[string]*image
}

// OpenImages reads OCI and docker archives into a temporary folder, which Close removes.
func OpenImages(ctx context.Context, archives []string) (_ *Images, err error) {
	s := &Images{archived: map[string]oci.Descriptor{}, read: map[string]*image{}}
	if s.dir, err = os.MkdirTemp("", "skerry-policy"); err != nil {
		return nil, err
	}
	if s.store, err = local.NewStore(filepath.Join(s.dir, "content")); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	for _, path := range archives {
		if err := s.load(ctx, path); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot read the archive %s: %w: give what `docker save` or `nerdctl save` writes", path, err), s.Close())
		}
	}
	return s, nil
}

// Close removes all that has been read.
func (s *Images) Close() error { return os.RemoveAll(s.dir) }

func (s *Images) load(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := compression.DecompressStream(file)
	if err != nil {
		return err
	}
	defer plain.Close()
	top, err := archive.ImportIndex(ctx, s.store, plain)
	if err != nil {
		return err
	}
	var index oci.Index
	err = s.decode(ctx, top, &index)
	for _, found := range index.Manifests {
		for _, key := range []string{oci.AnnotationRefName, images.AnnotationImageName} {
			if name, err := reference.ParseDockerRef(found.Annotations[key]); err == nil {
				s.archived[name.String()] = found
			}
		}
	}
	return err
}

func (s *Images) decode(ctx context.Context, blob oci.Descriptor, into any) error {
	text, err := content.ReadBlob(ctx, s.store, blob)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func (s *Images) get(ctx context.Context, name string) (_ *image, err error) {
	full, err := reference.ParseDockerRef(name)
	if err != nil {
		return nil, fmt.Errorf("%q is not an image's name: %w", name, err)
	}
	if found := s.read[full.String()]; found != nil {
		return found, nil
	}
	top, found := s.archived[full.String()]
	if !found {
		if top, err = s.pull(ctx, full.String()); err != nil {
			return nil, fmt.Errorf("%s is in no archive, and cannot be pulled without a login: %w: save it to a file, and give that with --archive", name, err)
		}
	}
	if s.read[full.String()], err = s.unpack(ctx, top); err != nil {
		return nil, fmt.Errorf("cannot read %s for linux/arm64, which secure VMs run on: %w", name, err)
	}
	return s.read[full.String()], nil
}

func (s *Images) pull(ctx context.Context, name string) (oci.Descriptor, error) {
	resolver := docker.NewResolver(docker.ResolverOptions{})
	_, top, err := resolver.Resolve(ctx, name)
	if err != nil {
		return top, err
	}
	fetcher, err := resolver.Fetcher(ctx, name)
	if err != nil {
		return top, err
	}
	children := images.FilterPlatforms(images.ChildrenHandler(s.store), arm64)
	return top, images.Dispatch(ctx, images.Handlers(remotes.FetchHandler(s.store, fetcher), children), nil, top)
}

func (s *Images) unpack(ctx context.Context, top oci.Descriptor) (*image, error) {
	manifest, err := images.Manifest(ctx, s.store, top, arm64)
	if err != nil {
		return nil, err
	}
	var config oci.Image
	if err := s.decode(ctx, manifest.Config, &config); err != nil {
		return nil, err
	}
	if !arm64.Match(config.Platform) {
		return nil, fmt.Errorf("it is for %s", platforms.Format(config.Platform))
	}
	spool, err := os.CreateTemp(s.dir, "files")
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	tree := rootimage.NewTree()
	for _, layer := range manifest.Layers {
		if err := s.apply(ctx, layer, tree, spool); err != nil {
			return nil, fmt.Errorf("layer %s: %w", layer.Digest, err)
		}
	}
	root, err := os.CreateTemp(s.dir, "root")
	if err != nil {
		return nil, err
	}
	defer root.Close()
	found := &image{ImageConfig: config.Config, tree: tree}
	// An image needs neither.
	found.passwd, _ = tree.ReadFile("/etc/passwd")
	found.group, _ = tree.ReadFile("/etc/group")
	found.root, err = tree.Write(root)
	return found, errors.Join(err, os.Remove(root.Name()), os.Remove(spool.Name()))
}

func (s *Images) apply(ctx context.Context, layer oci.Descriptor, tree *rootimage.Tree, spool *os.File) error {
	blob, err := s.store.ReaderAt(ctx, layer)
	if err != nil {
		return err
	}
	defer blob.Close()
	plain, err := compression.DecompressStream(content.NewReader(blob))
	if err != nil {
		return err
	}
	defer plain.Close()
	return tree.AddArchive(plain, spool)
}
