package rootimage

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/Microsoft/hcsshim/ext4/dmverity"
	"github.com/Microsoft/hcsshim/ext4/tar2ext4"

	"skerry.io/skerry/rootfs/verity"
)

const maxSize = 1 << 40

// Write fills an empty file with the root.
func (t *Tree) Write(image *os.File) (verity.Root, error) {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		buffered := bufio.NewWriterSize(writer, 256<<10)
		archive := tar.NewWriter(buffered)
		err := t.top.archive(archive, "", map[*file]string{})
		if err == nil {
			err = archive.Close()
		}
		if err == nil {
			err = buffered.Flush()
		}
		writer.CloseWithError(err)
	}()
	if err := tar2ext4.ConvertTarToExt4(reader, image, tar2ext4.MaximumDiskSize(maxSize)); err != nil {
		return verity.Root{}, fmt.Errorf("cannot make a file system of the image: %w", err)
	}
	return AppendHashes(image)
}

// archive writes what a folder holds, in the order of the names.
func (e *entry) archive(to *tar.Writer, dir string, written map[*file]string) error {
	for _, base := range slices.Sorted(maps.Keys(e.children)) {
		child, name := e.children[base], path.Join(dir, base)
		header := child.header
		if header.Typeflag == tar.TypeReg {
			if first, found := written[child.file]; found {
				header = tar.Header{Typeflag: tar.TypeLink, Linkname: first}
			}
			written[child.file] = name
		}
		header.Name = name
		err := to.WriteHeader(&header)
		if err == nil && header.Size > 0 {
			err = child.copyTo(to)
		}
		if err != nil {
			return fmt.Errorf("/%s: %w", name, err)
		}
		if err := child.archive(to, name, written); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) copyTo(to io.Writer) error {
	content, err := f.open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(to, content)
	return err
}

// AppendHashes pads a file system's image to whole blocks, and adds their hashes.
func AppendHashes(image *os.File) (root verity.Root, err error) {
	size, err := image.Seek(0, io.SeekEnd)
	if err != nil {
		return root, err
	}
	root.Blocks = uint64(size+verity.BlockSize-1) / verity.BlockSize
	size = int64(root.Blocks * verity.BlockSize)
	if err := image.Truncate(size); err != nil {
		return root, err
	}
	tree, err := dmverity.MerkleTree(bufio.NewReaderSize(io.NewSectionReader(image, 0, size), 256<<10))
	if err != nil {
		return root, err
	}
	root.Hash = [sha256.Size]byte(dmverity.RootHash(tree))
	_, err = image.WriteAt(tree, size)
	return root, err
}
