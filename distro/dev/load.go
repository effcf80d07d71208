package dev

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/distribution/reference"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
)

func loadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "load IMAGE.tar...",
		Short: "Load OCI or docker archives into every node; - is standard input",
		Args:  cobra.MinimumNArgs(1),
		RunE: onCluster(func(c *cluster, paths []string) error {
			for _, path := range paths {
				names, err := c.load(context.Background(), path)
				if err != nil {
					return fmt.Errorf("cannot load %s: %w", path, err)
				}
				for _, name := range names {
					fmt.Println("Loaded image:", name)
				}
			}
			return nil
		}),
	}
}

// load puts an archive's images on every node, and returns their names.
func (c *cluster) load(ctx context.Context, path string) (names []string, err error) {
	source := os.Stdin
	if path != "-" {
		if source, err = os.Open(path); err != nil {
			return nil, err
		}
		defer source.Close()
	}
	// A copy can be read once for each node, and spares them the decompression.
	archive, err := os.CreateTemp(c.dir, "archive")
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	_ = os.Remove(archive.Name())
	size, err := copyArchive(archive, source)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	namesOn := make([][]string, c.Spec.Nodes)
	for i, n := range c.nodes() {
		group.Go(func() (err error) {
			if namesOn[i], err = n.importImages(ctx, io.NewSectionReader(archive, 0, size), path); err != nil {
				return fmt.Errorf("%s: %w", n.name(), err)
			}
			return nil
		})
	}
	err = group.Wait()
	return namesOn[0], err
}

// copyArchive copies a tar file, taking off a layer of gzip if there is one.
func copyArchive(to io.Writer, from io.Reader) (int64, error) {
	source := bufio.NewReader(from)
	if magic, _ := source.Peek(2); string(magic) == "\x1f\x8b" {
		plain, err := gzip.NewReader(source)
		if err != nil {
			return 0, err
		}
		source = bufio.NewReader(plain)
	}
	const tarMagic, tarMagicEnd = "ustar", 262
	header, err := source.Peek(tarMagicEnd)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if !bytes.HasSuffix(header, []byte(tarMagic)) {
		return 0, errors.New("it is not a tar file, plain or gzipped; make one with 'docker save' or 'podman save'")
	}
	return io.Copy(to, source)
}

var importedPattern = regexp.MustCompile(`(?m)^unpacking (\S+) `)

func (n node) importImages(ctx context.Context, archive io.Reader, path string) ([]string, error) {
	ctr := func(stdin io.Reader, args ...string) (string, error) {
		var stdout strings.Builder
		err := n.run(ctx, stdin, &stdout, append([]string{"ctr", "--namespace", "k8s.io", "images"}, args...)...)
		return stdout.String(), err
	}
	report, err := ctr(archive, "import", "--local", "--digests", "--skip-digest-for-named", "-")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, match := range importedPattern.FindAllStringSubmatch(report, -1) {
		name, err := usableName(match[1], path)
		if err != nil {
			return nil, err
		}
		if name != match[1] {
			if _, err := ctr(strings.NewReader(""), "tag", "--local", "--force", match[1], name); err != nil {
				return nil, err
			}
		}
		names = append(names, name)
	}
	if names == nil {
		return nil, fmt.Errorf("the archive holds no image for linux/%s", n.archName())
	}
	return names, nil
}

var (
	// What ctr calls an image for which the archive has only a tag, or nothing.
	placeholderPattern = regexp.MustCompile(`^import-\d{4}-\d\d-\d\d(?::(.+)|@.+)$`)
	wordPattern        = regexp.MustCompile(`[a-z0-9]+`)
)

// usableName is the full name under which nerdctl and the kubelet look for an
// imported image. An image without a name is named after its archive.
func usableName(imported, path string) (string, error) {
	if match := placeholderPattern.FindStringSubmatch(imported); match != nil {
		stem, _, _ := strings.Cut(strings.ToLower(filepath.Base(path)), ".")
		repository := strings.Join(wordPattern.FindAllString(stem, -1), "-")
		imported = cmp.Or(repository, "image") + ":" + cmp.Or(match[1], "latest")
	}
	name, err := reference.ParseDockerRef(imported)
	if err != nil {
		return "", fmt.Errorf("the archive names an image %q: %w", imported, err)
	}
	return name.String(), nil
}
