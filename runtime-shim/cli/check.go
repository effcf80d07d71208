package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/arch"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/xemem"
	"skerry.io/skerry/runtime-shim/xemem/admission"
)

// wrappedRunc is where runc lies on a node that has distro/image/runc.c in its place.
const wrappedRunc = "/usr/lib/skerry/runc"

func shimName(class string) string { return "containerd-shim-" + class + "-v2" }

// A check returns what it found, or an error with the cause and the fix.
type check struct {
	name string
	run  func() (string, error)
}

func (n Node) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Check that this node can run enclaves, and say how to fix what is missing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			checks := []check{
				{"module", n.checkModule},
				{"pool", n.checkPool},
				{"boot arguments", n.checkBootArguments},
				{"co-kernel", n.checkImage},
				{"proxy", func() (string, error) { return findProgram(filepath.Join(n.Root, pool.ProxyPath)) }},
				{"shim", func() (string, error) { return findProgram(shimName("kitten")) }},
				{"runc", func() (string, error) { return findProgram("runc") }},
				{"containerd", func() (string, error) { return n.checkHandler("kitten") }},
			}
			failures, err := runChecks(cmd.OutOrStdout(), checks, "FAIL")
			if err != nil {
				return err
			}
			// The class kitten runs without these.
			optional := []check{{"palacios", n.checkPalacios}, {"hafnium", n.checkHafnium}, {"xemem", n.checkXemem}, {"runc wrapper", n.checkWrapper}}
			if _, err := runChecks(cmd.OutOrStdout(), optional, "warn"); err != nil {
				return err
			}
			if failures > 0 {
				return fmt.Errorf("%d of %d checks failed", failures, len(checks))
			}
			return nil
		},
	}
}

func runChecks(out io.Writer, checks []check, badVerdict string) (failures int, err error) {
	for _, c := range checks {
		verdict := "ok"
		found, err := c.run()
		if err != nil {
			verdict, found = badVerdict, err.Error()
			failures++
		}
		if _, err := fmt.Fprintf(out, "%-5s %-15s %s\n", verdict, c.name, found); err != nil {
			return failures, err
		}
	}
	return failures, nil
}

func (n Node) checkModule() (string, error) {
	p, err := n.Open()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("skerry.ko is loaded, ABI version %d", abi.ABIVersion), p.Close()
}

func (n Node) checkPool() (found string, err error) {
	err = n.withPool(func(_ pool.Pool, state pool.State) error {
		if len(state.Cores) == 0 || len(state.Blocks) == 0 {
			return pool.ErrNotReserved
		}
		for _, core := range state.Cores {
			if core.State == abi.ResourceLost {
				return fmt.Errorf("CPU %d is lost (%s): drain and reboot the node to get it back", core.CPU, text(core.Reason[:]))
			}
		}
		found = describePool(state)
		return nil
	})
	return found, err
}

func (n Node) checkBootArguments() (string, error) {
	line, err := os.ReadFile(filepath.Join(n.Root, "proc/cmdline"))
	if err != nil {
		return "", fmt.Errorf("%w: mount /proc", err)
	}
	var missing []string
	for _, argument := range arch.BootArguments() {
		if !regexp.MustCompile(`(^|\s)` + argument.Pattern + `(\s|$)`).Match(line) {
			missing = append(missing, fmt.Sprintf("%s (%s)", argument.Example, argument.Purpose))
		}
	}
	if len(missing) > 0 {
		return "", fmt.Errorf("the kernel command line lacks %s: add that in the boot loader and reboot", strings.Join(missing, " and "))
	}
	return "none is missing", nil
}

func (n Node) checkImage() (string, error) {
	_, err := pool.ReadImage(filepath.Join(n.Root, pool.ImagePath))
	return pool.ImagePath, err
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: install it on the node", err)
	}
	return path, nil
}

func (n Node) checkHandler(class string) (string, error) {
	handler := regexp.MustCompile(`(?m)^\s*\[.*\.runtimes\.["']?` + class + `["']?\][^\[]*^\s*runtime_type\s*=\s*["']io\.containerd\.` + class + `\.v2["']`)
	for _, pattern := range []string{"etc/containerd/*.toml", "etc/containerd/*/*.toml"} {
		paths, _ := filepath.Glob(filepath.Join(n.Root, pattern)) // The patterns are well formed.
		for _, path := range paths {
			if config, err := os.ReadFile(path); err == nil && handler.Match(config) {
				return "the runtime handler " + class + " is in " + path, nil
			}
		}
	}
	return "", fmt.Errorf(`containerd has no runtime handler %q, which pods need: in /etc/containerd/config.toml, add the table `+
		`[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.%[1]s] with runtime_type = "io.containerd.%[1]s.v2", and restart containerd`, class)
}

// checkPalacios gives every reason for which the node cannot run VMs.
func (n Node) checkPalacios() (string, error) {
	means, err := arch.Virtualization(n.Root)
	return "this node can run VMs, with " + means, n.checkVMs("palacios", "VMs", err)
}

func (n Node) checkHafnium() (string, error) {
	if err := arch.Protection(n.Root); err != nil {
		return "", err
	}
	return "this node can run secure VMs", n.checkVMs("hafnium", "secure VMs", nil, pool.MeasurementPath)
}

func (n Node) checkVMs(class, kind string, hardware error, files ...string) error {
	problems := []error{hardware}
	var missing []string
	for _, path := range append(files, pool.DevicesPath, pool.HolderPath, pool.GuestKernelPath, pool.GuestRootPath) {
		if _, err := os.Stat(filepath.Join(n.Root, path)); err != nil {
			missing = append(missing, path)
		}
	}
	if _, err := exec.LookPath(shimName(class)); err != nil {
		missing = append(missing, shimName(class))
	}
	if len(missing) > 0 {
		problems = append(problems, fmt.Errorf("the node lacks %s: install that", strings.Join(missing, ", ")))
	}
	if _, err := os.Stat(filepath.Join(n.Root, "sys/fs/cgroup/cgroup.controllers")); err != nil {
		problems = append(problems, errors.New("/sys/fs/cgroup is not version 2 of cgroups: boot with the unified hierarchy"))
	}
	_, err := n.checkHandler(class)
	if err = errors.Join(append(problems, err)...); err != nil {
		return fmt.Errorf("this node cannot run %s: %s", kind, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return nil
}

func (n Node) checkXemem() (string, error) {
	err := n.withXemem(func(device xemem.Device) error {
		_, err := device.State()
		return err
	})
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(n.Root, xemem.LibraryPath)); err != nil {
		return "", fmt.Errorf("%w: install it on the node", err)
	}
	spec, err := admission.FindSpec(n.Root)
	return "xemem.ko is loaded, and its CDI device is in " + spec, err
}

func (n Node) checkWrapper() (string, error) {
	if _, err := os.Stat(filepath.Join(n.Root, wrappedRunc)); err != nil {
		return "", fmt.Errorf("there is no %s, so the annotation %s alone gives no device: add `--device %s` to such runs", wrappedRunc, xemem.GroupKey, xemem.CDIDevice)
	}
	return "runc itself is " + wrappedRunc, nil
}
