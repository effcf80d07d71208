// Package sysview writes stand-ins for the parts of /sys from which C libraries, hwloc, libnuma and
// language runtimes learn their cores, caches and memory. In them an enclave is one package and one
// NUMA node, whose cores are numbered from 0 and have one thread each.
package sysview

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"skerry.io/skerry/runtime-shim/abi"
)

const (
	cpuDirectory  = "/sys/devices/system/cpu"
	nodeDirectory = "/sys/devices/system/node"
)

// Machine is the node whose /sys a view stands in for.
type Machine struct {
	// Root is the directory that stands for "/".
	Root string
}

func (m Machine) path(parts ...string) string {
	return filepath.Join("/", m.Root, filepath.Join(parts...))
}

// OnlineCPUs reads the CPUs that Linux runs on.
func (m Machine) OnlineCPUs() (cpuset.CPUSet, error) {
	list, err := os.ReadFile(m.path(cpuDirectory, "online"))
	if err != nil {
		return cpuset.New(), err
	}
	return cpuset.Parse(strings.TrimSpace(string(list)))
}

// Enclave is what a view shows.
type Enclave struct {
	// CPUs has the Linux number of each core, in the enclave's order.
	CPUs                   []uint32
	MemoryBytes, FreeBytes uint64
}

func (e Enclave) cores() cpuset.CPUSet {
	cores := make([]int, len(e.CPUs))
	for core := range cores {
		cores[core] = core
	}
	return cpuset.New(cores...)
}

// View is a directory of stand-ins.
type View struct {
	Machine
	Dir string
}

// Mount covers a path of the container with one of the view.
type Mount struct{ Source, Destination string }

// Prepare creates the view empty, so that it can be mounted while the enclave boots. cgroup is
// where the container will find its own cgroup, or "" if nowhere.
func (v View) Prepare(cgroup string) ([]Mount, error) {
	var mounts []Mount
	for _, covered := range []string{cpuDirectory, nodeDirectory} {
		// A Linux without NUMA has no directory of nodes to cover.
		if _, err := os.Stat(v.path(covered)); err != nil {
			continue
		}
		source := filepath.Join(v.Dir, filepath.Base(covered))
		if err := os.MkdirAll(source, 0o755); err != nil {
			return nil, err
		}
		mounts = append(mounts, Mount{source, covered})
	}
	if cgroup == "" {
		return mounts, nil
	}
	empty := tree{}
	for _, name := range v.cgroupFiles() {
		empty.add("cgroup", map[string]string{name: ""})
		mounts = append(mounts, Mount{filepath.Join(v.Dir, "cgroup", name), filepath.Join(cgroup, name)})
	}
	return mounts, empty.write(v.Dir)
}

// Fill describes the enclave. It must return before the program starts.
func (v View) Fill(e Enclave) error {
	t := tree{}
	all := e.cores().String()
	t.add("cpu", map[string]string{
		"online": all, "possible": all, "present": all, "offline": "", "isolated": "",
		"kernel_max": strconv.Itoa(abi.MaxEnclaveCores - 1),
	})
	for core, cpu := range e.CPUs {
		caches, err := v.recordedCaches(int(cpu))
		if err != nil {
			return err
		}
		if err := t.addCore(core, caches, e); err != nil {
			return err
		}
	}
	t.addNode(e)
	t.add("cgroup", cgroupLimits(e))
	return t.write(v.Dir)
}

func (t tree) addCore(core int, caches []cache, e Enclave) error {
	name := fmt.Sprintf("cpu%d", core)
	dir, topology := "cpu/"+name, "cpu/"+name+"/topology"
	t.add(dir, map[string]string{"online": "1"})
	t.add(topology, map[string]string{"core_id": strconv.Itoa(core), "physical_package_id": "0"})
	for set, cores := range map[string]cpuset.CPUSet{
		"core_cpus": cpuset.New(core), "thread_siblings": cpuset.New(core),
		"package_cpus": e.cores(), "core_siblings": e.cores(),
	} {
		t.addSet(topology, set, set+"_list", cores, e)
	}
	t.link(dir+"/node0", "../../node/node0")
	t.link("node/node0/"+name, "../../cpu/"+name)
	return t.addCaches(dir+"/cache", caches, e)
}

func (t tree) addNode(e Enclave) {
	t.add("node", map[string]string{"online": "0", "possible": "0", "has_cpu": "0", "has_memory": "0", "has_normal_memory": "0"})
	t.addSet("node/node0", "cpumap", "cpulist", e.cores(), e)
	const meminfo = "Node 0 MemTotal:       %8d kB\nNode 0 MemFree:        %8d kB\nNode 0 MemUsed:        %8d kB"
	total, free := e.MemoryBytes>>10, min(e.FreeBytes, e.MemoryBytes)>>10
	t.add("node/node0", map[string]string{"distance": "10", "meminfo": fmt.Sprintf(meminfo, total, free, total-free)})
}
