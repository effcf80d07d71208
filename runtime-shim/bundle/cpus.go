package bundle

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/utils/cpuset"

	"skerry.io/skerry/runtime-shim/abi"
)

const cpuDirectory = "/sys/devices/system/cpu"

// OnlineCPUs reads the CPUs that Linux runs on.
func OnlineCPUs() (cpuset.CPUSet, error) {
	list, err := os.ReadFile(filepath.Join(cpuDirectory, "online"))
	if err != nil {
		return cpuset.New(), err
	}
	return cpuset.Parse(strings.TrimSpace(string(list)))
}

// KeepOnline takes the pool's cores out of a cpuset, which only ever confines processes on Linux.
// A cpuset with nothing left is dropped.
func KeepOnline(limits *specs.LinuxResources, online func() (cpuset.CPUSet, error)) error {
	if limits == nil || limits.CPU == nil || limits.CPU.Cpus == "" {
		return nil
	}
	named, err := cpuset.Parse(limits.CPU.Cpus)
	if err != nil {
		return fmt.Errorf("the cpuset %q is not a list of CPUs: write it like 0-1,4", limits.CPU.Cpus)
	}
	usable, err := online()
	if err != nil {
		return err
	}
	limits.CPU.Cpus = named.Intersection(usable).String()
	return nil
}

// writeCPUView writes a stand-in for cpuDirectory, from which C libraries and hwloc count CPUs.
// An enclave's cores are numbered from 0, and have one thread each.
func writeCPUView(dir string, cores int) error {
	all, allMask := "0", cpuMask(cores, 0, cores)
	if cores > 1 {
		all = fmt.Sprintf("0-%d", cores-1)
	}
	err := writeFiles(dir, map[string]string{
		"online": all, "possible": all, "present": all, "offline": "", "isolated": "",
		"kernel_max": strconv.Itoa(abi.MaxEnclaveCores - 1),
	})
	for core := 0; core < cores && err == nil; core++ {
		own, ownMask := strconv.Itoa(core), cpuMask(cores, core, core+1)
		if err = writeFiles(filepath.Join(dir, "cpu"+own), map[string]string{"online": "1"}); err != nil {
			break
		}
		err = writeFiles(filepath.Join(dir, "cpu"+own, "topology"), map[string]string{
			"core_id": own, "physical_package_id": "0",
			"core_cpus": ownMask, "core_cpus_list": own,
			"thread_siblings": ownMask, "thread_siblings_list": own,
			"package_cpus": allMask, "package_cpus_list": all,
			"core_siblings": allMask, "core_siblings_list": all,
		})
	}
	return err
}

// writeFiles makes a directory of one-line files that any user can read.
func writeFiles(dir string, lines map[string]string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, line := range lines {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(line+"\n"), 0o444); err != nil {
			return err
		}
	}
	return nil
}

// cpuMask writes the CPUs from first up to end as sysfs does: in 32-bit words, the highest first.
func cpuMask(width, first, end int) string {
	var words []string
	for base := (width - 1) / 32 * 32; base >= 0; base -= 32 {
		var word uint32
		for cpu := max(first, base); cpu < min(end, base+32); cpu++ {
			word |= 1 << (cpu - base)
		}
		words = append(words, fmt.Sprintf("%0*x", (min(width-base, 32)+3)/4, word))
	}
	return strings.Join(words, ",")
}
