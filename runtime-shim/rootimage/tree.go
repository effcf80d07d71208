// Package rootimage turns a container's image into a root for a secure guest: ext4, followed by dm-verity's hashes.
//
// A user's machine does that from the image's layers, and a node from the folders that containerd has unpacked. Both
// must get the same bytes, for ever, since policies hold the hash. So a root keeps only what survives unpacking.
package rootimage

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"
)

// file may have several names.
type file struct {
	header tar.Header
	open   func() (io.ReadCloser, error)
}

const capabilityAttribute = "security.capability"

// newFile keeps the time of a regular file only, in seconds, and no attribute but its capabilities.
func newFile(from *tar.Header, capabilities string, open func() (io.ReadCloser, error)) *file {
	h := tar.Header{Typeflag: from.Typeflag, Mode: from.Mode & 0o7777, Uid: from.Uid, Gid: from.Gid, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
	switch h.Typeflag {
	case tar.TypeReg:
		h.Size, h.ModTime = from.Size, time.Unix(max(from.ModTime.Unix(), 0), 0)
		if capabilities != "" {
			h.PAXRecords = map[string]string{"SCHILY.xattr." + capabilityAttribute: capabilities}
		}
	case tar.TypeSymlink:
		h.Mode, h.Linkname = 0o777, from.Linkname
	case tar.TypeChar, tar.TypeBlock:
		h.Devmajor, h.Devminor = from.Devmajor, from.Devminor
	}
	return &file{h, open}
}

type entry struct {
	*file
	// children is nil unless this is a folder.
	children map[string]*entry
	// layer is the last one that has named this, or anything in it.
	layer int
}

func newFolder() *entry {
	return &entry{file: newFile(&tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}, "", nil), children: map[string]*entry{}}
}

// Tree is an image's files, as its layers so far have left them.
type Tree struct {
	top    *entry
	layers int
}

// NewTree returns one with no files.
func NewTree() *Tree { return &Tree{top: newFolder()} }

func steps(name string) []string {
	return strings.FieldsFunc(path.Join("/", name), func(r rune) bool { return r == '/' })
}

// folder makes what is missing of a path.
func (t *Tree) folder(name string) *entry {
	at := t.top
	for _, step := range steps(name) {
		if next := at.children[step]; next == nil || next.children == nil {
			at.children[step] = newFolder()
		}
		at = at.children[step]
		at.layer = t.layers
	}
	return at
}

// put replaces what has the name, but a folder keeps its content. The top folder is always root's.
func (t *Tree) put(name string, f *file) {
	switch name = path.Join("/", name); {
	case name == "/":
	case f.header.Typeflag == tar.TypeDir:
		t.folder(name).file = f
	default:
		t.folder(path.Dir(name)).children[path.Base(name)] = &entry{file: f, layer: t.layers}
	}
}

func (t *Tree) remove(name string) {
	name = path.Join("/", name)
	delete(t.folder(path.Dir(name)).children, path.Base(name))
}

// hideLower removes all that only earlier layers have put in a folder.
func (t *Tree) hideLower(folder *entry) {
	for name, child := range folder.children {
		if child.layer < t.layers {
			delete(folder.children, name)
		} else {
			t.hideLower(child)
		}
	}
}

func (t *Tree) find(name string) *entry {
	at := t.top
	for _, step := range steps(name) {
		if at = at.children[step]; at == nil {
			break
		}
	}
	return at
}

// Resolve returns where a path leads through the image's links, as runc finds a mount's place.
func (t *Tree) Resolve(name string) (string, error) {
	const mostLinks = 40
	at, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		found := t.find(next)
		if found == nil || found.header.Typeflag != tar.TypeSymlink {
			at = next
			continue
		}
		if links++; links > mostLinks {
			return "", fmt.Errorf("%s leads through more than %d links", name, mostLinks)
		}
		if path.IsAbs(found.header.Linkname) {
			at = "/"
		}
		rest = append(strings.Split(found.header.Linkname, "/"), rest...)
	}
	return at, nil
}

// ReadFile returns a regular file's content. It follows no links.
func (t *Tree) ReadFile(name string) ([]byte, error) {
	found := t.find(name)
	if found == nil || found.header.Typeflag != tar.TypeReg {
		return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	content, err := found.open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
