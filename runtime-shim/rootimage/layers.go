package rootimage

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// AddArchive applies an uncompressed layer of an OCI image. It appends the files' content to spool, which
// must stay open while the tree is used.
func (t *Tree) AddArchive(layer io.Reader, spool *os.File) error {
	const whiteout, opaque = ".wh.", ".wh..wh..opq"
	t.layers++
	for archive := tar.NewReader(layer); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch dir, base := path.Split(path.Clean(header.Name)); {
		case header.Typeflag == tar.TypeXGlobalHeader:
		case base == opaque:
			t.hideLower(t.folder(dir))
		case strings.HasPrefix(base, whiteout):
			t.remove(dir + base[len(whiteout):])
		case header.Typeflag == tar.TypeLink:
			target := t.find(header.Linkname)
			if target == nil || target.children != nil {
				return fmt.Errorf("%s is a link to %s, which is no file of the image", header.Name, header.Linkname)
			}
			t.put(header.Name, target.file)
		default:
			start, err := spool.Seek(0, io.SeekEnd)
			if err == nil {
				_, err = io.Copy(spool, archive)
			}
			if err != nil {
				return err
			}
			open := func() (io.ReadCloser, error) {
				return io.NopCloser(io.NewSectionReader(spool, start, header.Size)), nil
			}
			t.put(header.Name, newFile(header, header.PAXRecords["SCHILY.xattr."+capabilityAttribute], open))
		}
	}
}

// AddFolder applies a layer in the form that overlayfs takes.
func (t *Tree) AddFolder(top string) error {
	t.layers++
	linked := map[[2]uint64]*file{}
	return filepath.WalkDir(top+"/", func(source string, found fs.DirEntry, err error) error {
		if err != nil || found.Type() == fs.ModeSocket {
			return err
		}
		name := strings.TrimPrefix(source, top)
		header, stat, err := inspect(source, found)
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeChar && stat.Rdev == 0 {
			t.remove(name)
			return nil
		}
		if found.IsDir() && attribute(source, "trusted.overlay.opaque")+attribute(source, "user.overlay.opaque") == "y" {
			t.hideLower(t.folder(name))
		}
		inode := [2]uint64{stat.Dev, stat.Ino}
		if linked[inode] == nil {
			linked[inode] = newFile(header, attribute(source, capabilityAttribute), func() (io.ReadCloser, error) { return os.Open(source) })
		}
		t.put(name, linked[inode])
		return nil
	})
}

// anonymous keeps archive/tar from looking up the names of owners.
type anonymous struct{ fs.FileInfo }

func (anonymous) Uname() (string, error) { return "", nil }
func (anonymous) Gname() (string, error) { return "", nil }

func inspect(source string, found fs.DirEntry) (*tar.Header, *syscall.Stat_t, error) {
	info, err := found.Info()
	target := ""
	if err == nil && found.Type() == fs.ModeSymlink {
		target, err = os.Readlink(source)
	}
	if err != nil {
		return nil, nil, err
	}
	header, err := tar.FileInfoHeader(anonymous{info}, target)
	return header, info.Sys().(*syscall.Stat_t), err
}

// attribute returns "" for one that is absent.
func attribute(source, name string) string {
	var value [64]byte
	if length, err := unix.Lgetxattr(source, name, value[:]); err == nil {
		return string(value[:length])
	}
	return ""
}
