// Package entrypoint refuses a program that could not start. runc would do that, but the entry
// point that it sees is the proxy.
package entrypoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Linux's limits on a script's first line, and on scripts that interpret scripts.
const (
	headSize   = 256
	maxNesting = 5
)

// container is the file system as a process of the container sees it.
type container struct {
	root *os.File
	cwd  string
}

// Check examines the program that a process would run under the given root, which holds all the
// container's mounts. Its errors keep runc's phrases, from which Docker derives exit codes.
func Check(root string, process *specs.Process) error {
	directory, err := os.OpenFile(root, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return fmt.Errorf("cannot look into the container: %w", err)
	}
	defer directory.Close()
	c := container{root: directory, cwd: process.Cwd}

	name := process.Args[0]
	program, err := c.lookUp(name, process.Env)
	if err == nil {
		err = c.checkProgram(program, maxNesting)
	}
	if err != nil {
		return fmt.Errorf("cannot run %q: %w", name, err)
	}
	return nil
}

func (c container) lookUp(name string, environment []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var search string
	for _, variable := range environment {
		if value, found := strings.CutPrefix(variable, "PATH="); found {
			search = value
		}
	}
	for directory := range strings.SplitSeq(search, ":") {
		candidate := path.Join(directory, name)
		if file, err := c.openExecutable(candidate); err == nil {
			return candidate, file.Close()
		}
	}
	return "", errors.New("executable file not found in $PATH: correct the command, or add the program to the image")
}

// openExecutable never leaves the root, and opens nothing but a regular file: the container controls
// what is there, and opening a device or a FIFO has effects.
func (c container) openExecutable(name string) (*os.File, error) {
	if !path.IsAbs(name) {
		name = c.cwd + "/" + name
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := -1, error(unix.EAGAIN)
	// EAGAIN means that a mount or a rename anywhere on the node raced with a "..".
	for tries := 0; tries < 100 && errors.Is(err, unix.EAGAIN); tries++ {
		fd, err = unix.Openat2(int(c.root.Fd()), name, &how)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: correct the command, or add the file to the image", name, err)
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Mode&0o111 == 0 {
		return nil, fmt.Errorf("%s: %w: name a regular file that has execute permission", name, fs.ErrPermission)
	}
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", fd))
}

// checkProgram checks a file, and the interpreter that it names.
func (c container) checkProgram(name string, nesting int) error {
	if nesting < 0 {
		return fmt.Errorf("%s: too many levels of interpreters: name a binary in the #! line", name)
	}
	file, err := c.openExecutable(name)
	if err != nil {
		return err
	}
	defer file.Close()
	interpreter, err := interpreterOf(file)
	if err != nil {
		return fmt.Errorf("exec format error: %s %w", name, err)
	}
	if interpreter == "" {
		return nil
	}
	if err := c.checkProgram(interpreter, nesting-1); err != nil {
		return fmt.Errorf("its interpreter: %w", err)
	}
	return nil
}

// interpreterOf returns the interpreter of a script, the loader of a dynamic program, or nothing.
func interpreterOf(file *os.File) (string, error) {
	head, err := io.ReadAll(io.LimitReader(file, headSize))
	if err != nil {
		return "", fmt.Errorf("is unreadable: %w", err)
	}
	if bytes.HasPrefix(head, []byte("\x7fELF")) {
		return checkELF(file, head)
	}
	if script, found := bytes.CutPrefix(head, []byte("#!")); found {
		line, _, _ := bytes.Cut(script, []byte("\n"))
		if words := bytes.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' }); len(words) > 0 {
			return string(words[0]), nil
		}
	}
	return "", errors.New("is neither an ELF program nor a script: rebuild it, or start it with a #! line")
}
