package vm

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/containerd/log"

	"skerry.io/skerry/runtime-shim/vm/child"
	"skerry.io/skerry/runtime-shim/vm/network"
	"skerry.io/skerry/runtime-shim/vm/readonly"
)

// A guest can make its back ends complain without end, so the log takes only so much.
const (
	maxLines    = 100
	maxLineSize = 1024
)

// ownNamespaces leaves the back ends without a capability on the node, or a way to its processes and networks.
const ownNamespaces = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
	syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS

// backEnds is the process that serves a guest's devices.
type backEnds struct {
	*child.Child
	stderr transcript // Not to be read before the process has exited.
}

func (m *Machine) startBackEnds(guest, listener *os.File, taps []network.Tap) (*backEnds, error) {
	group, err := os.Open(m.cgroup.Dir())
	if err != nil {
		return nil, err
	}
	defer group.Close()
	fd, err := readonly.Open(m.node.root, os.O_RDONLY)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", m.node.root, err)
	}
	root := os.NewFile(uintptr(fd), m.node.root)
	defer root.Close()

	command := exec.Command(m.node.devices)
	pass := func(file *os.File) string {
		command.ExtraFiles = append(command.ExtraFiles, file)
		return strconv.Itoa(syscall.Stderr + len(command.ExtraFiles))
	}
	command.Args = append(command.Args, "--guest", pass(guest), "--vsock", pass(listener),
		"--kernel", m.node.kernel, "--share", m.share.Dir)
	if m.commandLine != "" {
		command.Args = append(command.Args, "--append", m.commandLine)
	}
	for _, tap := range taps {
		command.Args = append(command.Args, "--tap", fmt.Sprintf("%s,%s,%d", pass(tap.File), tap.MAC, tap.MTU))
	}
	command.Args = append(command.Args, "--root", "/proc/self/fd/"+pass(root))
	everyID := []syscall.SysProcIDMap{{Size: math.MaxUint32}}
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: ownNamespaces, UidMappings: everyID, GidMappings: everyID, GidMappingsEnableSetgroups: true,
		UseCgroupFD: true, CgroupFD: int(group.Fd()),
	}
	b := &backEnds{}
	// These become pipes. Go's default is the node's /dev/null, whose mode the back ends could change.
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(""), &b.stderr, &b.stderr
	if b.Child, err = child.Start(m.share.Namespace, command); err != nil {
		return nil, err
	}
	// The OOM killer spares the shim, but must not spare what a guest can inflate.
	// Back ends that have failed already cannot be given a score, and wait tells why they have.
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", b.Pid()), []byte("0"), 0); err != nil {
		log.L.WithError(err).Warn("cannot reset the OOM score of the VM's back ends")
	}
	return b, nil
}

// wait returns why the back ends have ended.
func (b *backEnds) wait() error {
	outcome := b.Outcome()
	b.stderr.endLine()
	if b.stderr.last == "" {
		return fmt.Errorf("its back ends have ended (%s)", outcome)
	}
	return fmt.Errorf("its back ends have ended (%s): %s", outcome, b.stderr.last)
}

// transcript logs the first lines that are written to it, and keeps the last.
type transcript struct {
	line  []byte
	last  string
	count int
}

func (t *transcript) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		t.line = append(t.line, piece[:min(len(piece), maxLineSize-len(t.line))]...)
		if piece[len(piece)-1] == '\n' {
			t.endLine()
		}
	}
	return len(data), nil
}

func (t *transcript) endLine() {
	line := strings.TrimSpace(string(t.line))
	t.line = t.line[:0]
	if line == "" {
		return
	}
	t.last = line
	if t.count++; t.count <= maxLines {
		log.L.WithField("line", line).Warn("the VM's back ends report")
	}
}
