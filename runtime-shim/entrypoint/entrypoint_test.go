package entrypoint

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/arch"
)

// program returns an executable whose one segment holds the loader's name, or else some code.
func program(t *testing.T, machine elf.Machine, loader string) string {
	t.Helper()
	kind, content := elf.PT_INTERP, loader+"\x00"
	if loader == "" {
		kind, content = elf.PT_LOAD, "some code"
	}
	image, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_DYN), Machine: uint16(machine), Phoff: 64, Phentsize: 56, Phnum: 1},
		elf.Prog64{Type: uint32(kind), Off: 120, Filesz: uint64(len(content))},
	})
	require.NoError(t, err)
	return string(image) + content
}

func check(root, command string) error {
	return Check(root, &specs.Process{Args: []string{command}, Cwd: "/bin", Env: []string{"PATH=/nowhere", "PATH=/sbin:/bin"}})
}

func TestCheck(t *testing.T) {
	root := t.TempDir()
	bin := filepath.Join(root, "bin")
	require.NoError(t, os.Mkdir(bin, 0o755))
	for name, content := range map[string]string{
		"static":  program(t, arch.ELFMachine, ""),
		"dynamic": program(t, arch.ELFMachine, "/bin/static"),
		"orphan":  program(t, arch.ELFMachine, "/lib/ld.so"),
		"foreign": program(t, elf.EM_RISCV, ""),
		"script":  "#! /bin/dynamic -e\n",
		"loop":    "#!/bin/loop\n",
		"text":    "echo\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte(content), 0o755))
	}
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(bin, "data"), nil, 0o644))
	require.NoError(t, os.Symlink("/bin/static", filepath.Join(bin, "link")))
	require.NoError(t, os.Symlink("../../../../.."+self, filepath.Join(bin, "outside")))
	require.NoError(t, unix.Mkfifo(filepath.Join(bin, "fifo"), 0o755))

	for _, command := range []string{"static", "/bin/dynamic", "./script", "link"} {
		require.NoError(t, check(root, command))
	}
	require.NoError(t, check("/", self))
	for command, want := range map[string]string{
		"missing":      "executable file not found in $PATH",
		"data":         "executable file not found in $PATH",
		"/missing":     "no such file or directory",
		"/bin/outside": "no such file or directory",
		"/bin/data":    "permission denied",
		"/bin/fifo":    "permission denied",
		"/bin":         "permission denied",
		"orphan":       "its interpreter: /lib/ld.so: no such file or directory",
		"foreign":      "is built for another architecture (EM_RISCV",
		"loop":         "too many levels",
		"text":         "neither an ELF program nor a script",
	} {
		require.ErrorContains(t, check(root, command), want, command)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	root, whole := t.TempDir(), program(t, arch.ELFMachine, "")
	for length := len(elf.ELFMAG); length < len(whole); length++ {
		require.NoError(t, os.WriteFile(filepath.Join(root, "cut"), []byte(whole[:length]), 0o755))
		require.ErrorContains(t, check(root, "/cut"), "is truncated", "%d bytes", length)
	}
}
