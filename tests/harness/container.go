package harness

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// Runtime is the short name of a containerd runtime.
type Runtime string

// Runc is the reference for the classes.
const (
	Runc     Runtime = "runc"
	Kitten   Runtime = "kitten"
	Palacios Runtime = "palacios"
	Hafnium  Runtime = "hafnium"
)

// Shim is the name that containerd knows the runtime by.
func (r Runtime) Shim() string { return "io.containerd." + string(r) + ".v2" }

// IsVM is true of the classes whose pods have a guest.
func (r Runtime) IsVM() bool { return r == Palacios || r == Hafnium }

// Image names one of the archives that tests/images builds.
type Image string

// The test images.
const (
	Programs Image = "programs"
	NumPy    Image = "numpy"
)

// Reference is the image's name on a node.
func (i Image) Reference() string { return "skerry.local/test-" + string(i) + ":dev" }

// Archive is the image's file.
func (i Image) Archive() string { return Built("tests/images/" + string(i) + ".tar") }

// Load puts an image on the node, unless it is there.
func (n *Node) Load(image Image) {
	n.t.Helper()
	if !running.images[image] {
		n.Dev("load", image.Archive()).Output()
		running.images[image] = true
	}
}

// Container describes a docker-style run.
type Container struct {
	Image   Image
	Flags   []string
	Command []string
	Stdin   string
	// ReadPause makes the reader of the standard output slow.
	ReadPause time.Duration
}

// Program runs a command of the Programs image.
func Program(command ...string) Container { return Container{Image: Programs, Command: command} }

// Probe runs one of the behaviours in tests/programs/probe.
func Probe(args ...string) Container { return Program(append([]string{"probe"}, args...)...) }

// With adds flags of "nerdctl run", separated by spaces.
func (c Container) With(flags string) Container {
	c.Flags = slices.Concat(c.Flags, strings.Fields(flags))
	return c
}

// Running is an attached container.
type Running struct {
	*Process
	Name string
}

var containersStarted int

// runArguments names a container, and returns the "skerry dev" command that runs it.
func (n *Node) runArguments(runtime Runtime, c Container, mode string) (name string, args []string) {
	n.t.Helper()
	n.Load(c.Image)
	containersStarted++
	name = fmt.Sprintf("test-%d", containersStarted)
	args = []string{"run", mode, "--name", name, "--runtime", runtime.Shim(), "--pull", "never"}
	if !slices.Contains(c.Flags, "--net") {
		args = append(args, "--net", "none")
	}
	if c.Stdin != "" {
		args = append(args, "--interactive")
	}
	return name, slices.Concat(args, c.Flags, []string{c.Image.Reference()}, c.Command)
}

func (n *Node) launch(runtime Runtime, c Container, mode string) Running {
	n.t.Helper()
	name, args := n.runArguments(runtime, c, mode)
	return Running{startDev(n.t, strings.NewReader(c.Stdin), c.ReadPause, args...), name}
}

// Start starts a container, which is removed when it or the test ends.
func (n *Node) Start(runtime Runtime, c Container) Running {
	n.t.Helper()
	// nerdctl's logger is a second process, which would double the time of a run.
	r := n.launch(runtime, c.With("--log-driver none"), "--rm")
	n.t.Cleanup(func() {
		if !r.Ended() {
			n.Exec("nerdctl", "kill", r.Name).Wait()
			r.Wait()
		}
	})
	return r
}

// StartReady starts a container and waits for its program to print "ready".
func (n *Node) StartReady(runtime Runtime, c Container) Running {
	n.t.Helper()
	r := n.Start(runtime, c)
	r.Await("ready\n")
	return r
}

// Stop signals a container from the node, and returns how it ended.
func (n *Node) Stop(r Running, signal string) Result {
	n.t.Helper()
	n.Exec("nerdctl", "kill", "--signal", signal, r.Name).Output()
	return r.Wait()
}

// Run runs a container to its end.
func (n *Node) Run(runtime Runtime, c Container) Result {
	n.t.Helper()
	return n.Start(runtime, c).Wait()
}

// Output runs a container that must succeed, and returns its standard output.
func (n *Node) Output(runtime Runtime, c Container) string {
	n.t.Helper()
	return n.Start(runtime, c).Output()
}

// Detach starts a container in the background and returns its id. It is removed when the test ends.
func (n *Node) Detach(runtime Runtime, c Container) string {
	n.t.Helper()
	r := n.launch(runtime, c, "--detach")
	n.t.Cleanup(func() { n.Exec("nerdctl", "rm", "--force", r.Name).Wait() })
	return strings.TrimSpace(r.Output())
}

// UnderBoth runs a test under runc, which shows that the test is right, and then under the Class.
func (n *Node) UnderBoth(t *testing.T, test func(*testing.T, *Node, Runtime)) {
	t.Helper()
	for _, runtime := range []Runtime{Runc, class} {
		if !t.Run(string(runtime), func(t *testing.T) { test(t, n.For(t), runtime) }) {
			return
		}
	}
}

// SameAsRunc checks a container's result under runc, and wants exactly that result from the Class.
func (n *Node) SameAsRunc(t *testing.T, c Container, check func(*testing.T, Result)) {
	t.Helper()
	var reference Result
	n.UnderBoth(t, func(t *testing.T, n *Node, runtime Runtime) {
		result := n.Run(runtime, c)
		if runtime == Runc {
			reference = result
		}
		check(t, result)
		Equal(t, "compared with runc", result, reference)
	})
}
