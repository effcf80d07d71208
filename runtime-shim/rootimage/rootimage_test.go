package rootimage

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/api/types"
	"github.com/stretchr/testify/require"

	"skerry.io/skerry/rootfs/verity"
)

var modified = time.Unix(1700000000, 0)

// A layer's entries have the forms FOLDER/, FILE=CONTENT, LINK->TARGET and NAME=>FILE.
func headerOf(entry string, owner int) (tar.Header, string) {
	header := tar.Header{Name: entry, Typeflag: tar.TypeDir, Mode: 0o755, Uid: owner, Gid: owner, ModTime: modified}
	for _, form := range []struct {
		sign string
		kind byte
	}{{"->", tar.TypeSymlink}, {"=>", tar.TypeLink}, {"=", tar.TypeReg}} {
		if name, rest, found := strings.Cut(entry, form.sign); found {
			if header.Name, header.Typeflag = name, form.kind; form.kind == tar.TypeReg {
				header.Size = int64(len(rest))
				return header, rest
			}
			header.Linkname = rest
			break
		}
	}
	return header, ""
}

func fromArchives(t *testing.T, owner int, layers ...string) verity.Root {
	create := func() *os.File {
		file, err := os.CreateTemp(t.TempDir(), "")
		require.NoError(t, err)
		t.Cleanup(func() { file.Close() })
		return file
	}
	tree, spool := NewTree(), create()
	for _, layer := range layers {
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		for _, entry := range strings.Fields(layer) {
			header, content := headerOf(entry, owner)
			require.NoError(t, archive.WriteHeader(&header))
			_, err := archive.Write([]byte(content))
			require.NoError(t, err)
		}
		require.NoError(t, archive.Close())
		require.NoError(t, tree.AddArchive(&packed, spool))
	}
	root, err := tree.Write(create())
	require.NoError(t, err)
	return root
}

func unpack(t *testing.T, layer string) string {
	dir := t.TempDir()
	for _, entry := range strings.Fields(layer) {
		header, content := headerOf(entry, 0)
		name := filepath.Join(dir, header.Name)
		switch header.Typeflag {
		case tar.TypeSymlink:
			require.NoError(t, os.Symlink(header.Linkname, name))
			require.NoError(t, os.Lchown(name, os.Getuid(), os.Getuid()))
			continue
		case tar.TypeLink:
			require.NoError(t, os.Link(filepath.Join(dir, header.Linkname), name))
		case tar.TypeDir:
			require.NoError(t, os.Mkdir(name, 0o755))
		default:
			require.NoError(t, os.WriteFile(name, []byte(content), 0o755))
		}
		require.NoError(t, os.Chmod(name, 0o755))
		require.NoError(t, os.Chown(name, os.Getuid(), os.Getuid()))
		require.NoError(t, os.Chtimes(name, modified, modified))
	}
	return dir
}

const lower, upper = "bin/ bin/tool=old bin/sh->tool etc/ etc/a=1 etc/b=>etc/a", "bin/ bin/tool=new"

// Policies hold such hashes, so no change to this package or its libraries may change this one.
func TestTheRootOfAnImageNeverChanges(t *testing.T) {
	require.Equal(t, "6a2a56f82d7aff6a96dbc5cbcef25a4ca8d95ee9b4ccad5b19542402c64c150e:74", fromArchives(t, 0, lower, upper).String())
}

func TestOnlyTheResultOfTheLayersCounts(t *testing.T) {
	flat := fromArchives(t, 0, "etc/ etc/c=3 bin/ bin/tool=old")
	require.Equal(t, flat, fromArchives(t, 0, lower, "bin/.wh.sh= etc/c=3 etc/.wh..wh..opq="))
	require.NotEqual(t, flat, fromArchives(t, 0, "etc/ etc/c=4 bin/ bin/tool=old"))
	require.NotEqual(t, flat, fromArchives(t, 1, "etc/ etc/c=3 bin/ bin/tool=old"))
}

func TestANodeMakesTheUsersRootOnceAndForgetsItWithItsLayers(t *testing.T) {
	cache, bottom, top := t.TempDir(), unpack(t, lower), unpack(t, upper)
	provide := func(layers string) Image {
		image, err := Provide(cache, []*types.Mount{{Type: "overlay", Options: []string{"lowerdir=" + layers}}}, "")
		require.NoError(t, err)
		return image
	}
	image := provide(top + ":" + bottom)
	require.Equal(t, fromArchives(t, os.Getuid(), lower, upper), image.Root)

	require.NoError(t, os.Chtimes(image.Path, modified, modified))
	info, err := os.Stat(provide(top + ":" + bottom).Path)
	require.NoError(t, err)
	require.True(t, info.ModTime().Equal(modified))

	require.NoError(t, os.RemoveAll(top))
	require.NotEqual(t, image.Root, provide(bottom).Root)
	require.NoFileExists(t, image.Path)
}
