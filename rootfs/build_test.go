package rootfs_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// minirootfs has the shape of Alpine's for x86-64.
func minirootfs(t *testing.T) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for _, name := range []string{"./bin/busybox", "./etc/alpine-release", "./lib/ld-musl-x86_64.so.1"} {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len("fixture"))}))
		_, err := archive.Write([]byte("fixture"))
		require.NoError(t, err)
	}
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: "./bin/sh", Typeflag: tar.TypeSymlink, Linkname: "/bin/busybox"}))
	require.NoError(t, archive.Close())
	require.NoError(t, zipper.Close())
	return packed.Bytes()
}

// A workshop is a folder with a cache of its own, and the inputs of a build.
type workshop struct {
	t                  *testing.T
	dir, url, checksum string
}

func newWorkshop(t *testing.T) *workshop {
	archive := minirootfs(t)
	w := &workshop{t: t, dir: t.TempDir(), checksum: fmt.Sprintf("%x", sha256.Sum256(archive))}
	w.write("alpine.tar.gz", string(archive))
	w.write("agent", "the agent")
	w.write("runc", "the runtime")
	w.write("xemem.ko", "the module")
	server := httptest.NewServer(http.FileServer(http.Dir(w.dir)))
	t.Cleanup(server.Close)
	w.url = server.URL
	// Go repeats a cached test only if a file that the test itself has looked at changes.
	require.FileExists(t, "build.sh")
	require.FileExists(t, "../scripts/lib.sh")
	return w
}

func (w *workshop) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workshop) write(name, content string) {
	require.NoError(w.t, os.WriteFile(w.path(name), []byte(content), 0o644))
}

func (w *workshop) build(arch, source, checksum string) (string, error) {
	command := exec.Command("./build.sh", arch, w.path("agent"), w.path("runc"), w.path("root.img"), w.path("xemem.ko"))
	command.Env = append(os.Environ(), "SKERRY_CACHE="+w.path("cache"), "no_proxy=127.0.0.1",
		"ALPINE_ROOTFS="+source, "ALPINE_SHA256="+checksum)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (w *workshop) mustBuild(source string) string {
	output, err := w.build("amd64", source, w.checksum)
	require.NoError(w.t, err, output)
	return output
}

func (w *workshop) unsquash(option string, files ...string) string {
	output, err := exec.Command("unsquashfs", append([]string{option, w.path("root.img")}, files...)...).Output()
	require.NoError(w.t, err)
	return string(output)
}

func TestAlpineBase(t *testing.T) {
	for _, route := range []string{"path", "URL"} {
		t.Run(route, func(t *testing.T) {
			w := newWorkshop(t)
			w.mustBuild(map[string]string{"path": w.dir, "URL": w.url}[route] + "/alpine.tar.gz")
			require.Equal(t, "fixture", w.unsquash("-cat", "etc/alpine-release"))
			require.Equal(t, "the agent", w.unsquash("-cat", "sbin/agent"))
			require.Equal(t, "the runtime", w.unsquash("-cat", "usr/bin/runc"))
			require.Equal(t, "the module", w.unsquash("-cat", "usr/lib/skerry/xemem.ko"))
			listing := w.unsquash("-lls")
			require.Regexp(t, `-rwxr-xr-x root/root .*/sbin/agent\n`, listing)
			require.Contains(t, listing, "/bin/sh -> /bin/busybox\n")
			require.NotContains(t, listing, ".download")
			for _, mountPoint := range []string{"dev", "proc", "run", "sys", "tmp"} {
				require.Contains(t, listing, "squashfs-root/"+mountPoint+"\n")
			}
		})
	}
}

func TestImageIsCachedByContent(t *testing.T) {
	w := newWorkshop(t)
	source := w.url + "/alpine.tar.gz"
	require.Contains(t, w.mustBuild(source), "Fetching")
	require.Empty(t, w.mustBuild(source))

	w.write("agent", "a newer agent")
	require.NotContains(t, w.mustBuild(source), "Fetching")
	require.Equal(t, "a newer agent", w.unsquash("-cat", "sbin/agent"))
}

func TestBadSettings(t *testing.T) {
	w := newWorkshop(t)
	archive, wrong := w.path("alpine.tar.gz"), strings.Repeat("0", 64)
	for _, c := range []struct{ arch, source, checksum, want string }{
		{"amd64", archive, "", "ALPINE_ROOTFS needs ALPINE_SHA256"},
		{"amd64", "", w.checksum, "ALPINE_ROOTFS is not"},
		{"amd64", archive, wrong, "is " + w.checksum + ", but ALPINE_SHA256 is " + wrong},
		{"amd64", w.url + "/alpine.tar.gz", wrong, "but ALPINE_SHA256 is " + wrong},
		{"amd64", w.path("absent"), w.checksum, "which does not exist"},
		{"amd64", w.url + "/absent", w.checksum, "cannot fetch"},
		{"arm64", archive, w.checksum, "is not a minirootfs for arm64"},
		{"riscv64", archive, w.checksum, "use amd64 or arm64"},
	} {
		output, err := w.build(c.arch, c.source, c.checksum)
		require.Error(t, err, c.want)
		require.Contains(t, output, c.want)
		require.NoFileExists(t, w.path("root.img"))
	}
}
