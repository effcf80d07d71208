//go:build e2e && full

// Package insitu tests examples/in-situ as it is shipped.
package insitu

import (
	"fmt"
	"image/color"
	"image/png"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

func TestMain(m *testing.M) { h.Main(m) }

// patience is long because two solvers spin while Python starts.
func patience() time.Duration { return 2 * h.Patience }

var (
	stepLine  = regexp.MustCompile(`(?m)^step (\d+)$`)
	frameLine = regexp.MustCompile(`(?m)^frame (\d+) is whole: (\S+)$`)
)

// form is one way to deploy the example.
type form struct {
	t                 *testing.T
	node              *h.Node
	solver, analytics h.Pod
}

// awaitBeyond returns the number and the groups of a log's last line of a kind, once that number exceeds a floor.
func (f form) awaitBeyond(pod h.Pod, container string, kind *regexp.Regexp, floor int) (number int, groups []string) {
	f.t.Helper()
	h.Within(f.t, patience(), func() error {
		log := pod.Log(container)
		if strings.Contains(log, "torn") {
			f.t.Fatalf("the log of %s:\n%s", pod.Name, log)
		}
		if lines := kind.FindAllStringSubmatch(log, -1); lines != nil {
			groups = lines[len(lines)-1]
			if number = h.Decode[int](f.t, groups[1]); number > floor {
				return nil
			}
		}
		return fmt.Errorf("%s of %s has not passed %d; its log:\n%s", container, pod.Name, floor, log)
	})
	return number, groups
}

// expectProgress waits for two more reports, since the first may be of steps that came before.
// It returns the last step.
func (f form) expectProgress() (step int) {
	f.t.Helper()
	for range 3 {
		step, _ = f.awaitBeyond(f.solver, "solver", stepLine, step)
	}
	return step
}

func (f form) expectPictureAfter(step int) {
	f.t.Helper()
	_, line := f.awaitBeyond(f.analytics, "analytics", frameLine, step)
	picture, err := png.Decode(strings.NewReader(f.node.Kubectl("exec", f.analytics.Name, "--container", "analytics", "--", "cat", line[2])))
	if err != nil {
		f.t.Fatalf("%s of %s: %v", line[2], f.analytics.Name, err)
	}
	colours, size := map[color.Color]bool{}, picture.Bounds().Size()
	for i := range size.X * size.Y {
		colours[picture.At(i%size.X, i/size.X)] = true
	}
	if len(colours) < 50 {
		f.t.Errorf("%s of %s has %d colours, too few for waves", line[2], f.analytics.Name, len(colours))
	}
}

// By this step the waves have passed the slits.
const developed = 200

func nodeWithImages(t *testing.T) *h.Node {
	n := h.Up(t)
	for _, image := range []string{"solver", "analytics"} {
		n.Dev("load", h.Built("tests/images/in-situ-"+image+".tar")).Output()
	}
	return n
}

func TestPalaciosAnalyticsDrawPicturesAndStallNoSolver(t *testing.T) {
	h.AllowForGuests(t)
	n := nodeWithImages(t)
	n.Kubectl("apply", "-f", h.Checkout("examples/in-situ/pair.yaml"), "--selector", "app=in-situ-solver")
	n.Kubectl("apply", "-f", h.Checkout("examples/in-situ/palacios")+"/")
	f := form{t, n, n.Adopt("in-situ-solver"), n.Adopt("in-situ-guest")}
	f.expectPictureAfter(developed)

	owner, holder := 0, 0
	for _, segment := range peer.List(t, n).Segments {
		for _, attachment := range segment.Attachments {
			owner, holder = segment.Owner.Enclave, attachment.Holder.Enclave
		}
	}
	classes := map[int]string{}
	for _, enclave := range n.Status().Enclaves {
		classes[enclave.ID] = enclave.Class
	}
	h.Equal(t, "the classes of the solver and its reader", [2]string{classes[owner], classes[holder]}, [2]string{"kitten", "palacios"})

	n.Kubectl("delete", "pod", f.analytics.Name)
	f.expectProgress()
	h.Equal(t, "restarts of the solver", f.solver.Container("solver").RestartCount, 0)
	h.Equal(t, "the kernel's complaints", peer.KernelComplaints(n), nil)
}

func TestBothFormsDrawPicturesAndNoReaderStallsASolver(t *testing.T) {
	n := nodeWithImages(t)
	n.Kubectl("apply", "-f", h.Checkout("examples/in-situ")+"/")
	sidecar := n.Adopt("in-situ-sidecar")
	forms := []form{{t, n, sidecar, sidecar}, {t, n, n.Adopt("in-situ-solver"), n.Adopt("in-situ-analytics")}}
	for _, f := range forms {
		f.expectPictureAfter(developed)
	}

	var readers []string
	for _, segment := range peer.List(t, n).Segments {
		h.Equal(t, "the solver is in an enclave", segment.Owner.Enclave != 0, true)
		for _, attachment := range segment.Attachments {
			readers = append(readers, fmt.Sprint(attachment.Holder.PID))
		}
	}
	slices.Sort(readers)
	if readers = slices.Compact(readers); len(readers) != len(forms) {
		t.Fatalf("want a reader for each form, got the processes %v", readers)
	}
	steps := make([]int, len(forms))
	for _, signal := range []string{"-STOP", "-KILL"} {
		n.Sh(`kill "$@"`, append([]string{signal}, readers...)...)
		for i, f := range forms {
			steps[i] = f.expectProgress()
		}
	}

	// Kubernetes starts the readers again, and they find the same solvers.
	for i, f := range forms {
		f.expectPictureAfter(steps[i])
		h.Equal(t, "restarts of the solver", f.solver.Container("solver").RestartCount, 0)
		h.Equal(t, "restarts of the reader", f.analytics.Container("analytics").RestartCount, 1)
	}
	h.Equal(t, "the kernel's complaints", peer.KernelComplaints(n), nil)
}
