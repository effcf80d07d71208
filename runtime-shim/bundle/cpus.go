package bundle

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/utils/cpuset"
)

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
