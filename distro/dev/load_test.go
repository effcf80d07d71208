package dev

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestImagesGetTheNamesThatUsersType(t *testing.T) {
	for _, test := range []struct{ imported, path, want string }{
		{"skerry.local/pi:1", "x.tar", "skerry.local/pi:1"},
		{"solver:2", "x.tar", "docker.io/library/solver:2"},
		{"lab/solver", "x.tar", "docker.io/lab/solver:latest"},
		{"import-2026-01-02:v3", "/tmp/My Solver.tar.gz", "docker.io/library/my-solver:v3"},
		{"import-2026-01-02@sha256:00", "-", "docker.io/library/image:latest"},
	} {
		if got, err := usableName(test.imported, test.path); got != test.want {
			t.Errorf("%s from %s: got %q (%v), want %q", test.imported, test.path, got, err, test.want)
		}
	}
}

func TestArchivesMayBeGzipped(t *testing.T) {
	var plain, zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	archive := tar.NewWriter(io.MultiWriter(&plain, zipper))
	if err := errors.Join(archive.WriteHeader(&tar.Header{Name: "index.json"}), archive.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	for name, source := range map[string][]byte{"plain": plain.Bytes(), "gzipped": zipped.Bytes()} {
		var copied bytes.Buffer
		if _, err := copyArchive(&copied, bytes.NewReader(source)); err != nil || !bytes.Equal(copied.Bytes(), plain.Bytes()) {
			t.Errorf("%s: copied %d of %d bytes: %v", name, copied.Len(), plain.Len(), err)
		}
	}
	for _, text := range []string{"", "FROM debian\n", strings.Repeat("x", 1000)} {
		_, err := copyArchive(io.Discard, strings.NewReader(text))
		expectError(t, "a text file", err, "not a tar file")
	}
}
