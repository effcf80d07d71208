package dev

import (
	"errors"
	"fmt"
	"path/filepath"

	"skerry.io/skerry/distro/nodeconfig"
)

const (
	maxNodes = 32
	// maxCPUs is what QEMU's machine offers without an IOMMU.
	maxCPUs = 255
	// minLinuxMemory is what containerd, the kubelet and a few pods need.
	minLinuxMemory nodeconfig.Size = 512 << 20
)

// spec describes a cluster. Its nodes differ only in architecture, taking Arches in turn.
type spec struct {
	Arches           []string        `json:"arches"`
	CPUModel         string          `json:"cpuModel"`
	RootImage        string          `json:"rootImage"`
	Firmware         string          `json:"firmware"`
	NoMonitor        bool            `json:"noMonitor"`
	Nodes            int             `json:"nodes"`
	CPUs             int             `json:"cpus"`
	SMT              bool            `json:"smt"`
	NUMANodes        int             `json:"numaNodes"`
	Memory           nodeconfig.Size `json:"memory"`
	Pool             nodeconfig.Pool `json:"pool"`
	KernelArgs       string          `json:"kernelArgs"`
	QEMUPlugin       string          `json:"qemuPlugin"`
	QEMUDevices      []string        `json:"qemuDevices"`
	Kubernetes       bool            `json:"kubernetes"`
	CPUManagerPolicy string          `json:"cpuManagerPolicy"`
	Metrics          bool            `json:"metrics"`
	Online           bool            `json:"online"`
}

func (s *spec) threadsPerCore() int {
	if s.SMT {
		return 2
	}
	return 1
}

func (s *spec) cores() int { return s.CPUs / s.threadsPerCore() }

// fillPool gives the pool half of what the user did not size. An explicit zero
// on one side means no pool at all.
func (s *spec) fillPool(coresGiven, memoryGiven bool) {
	if !coresGiven && (!memoryGiven || s.Pool.Memory != 0) {
		s.Pool.Cores = s.cores() / 2
	}
	if !memoryGiven && s.Pool.Cores != 0 {
		s.Pool.Memory = s.Memory / 2 / nodeconfig.BlockSize * nodeconfig.BlockSize
	}
}

func (s *spec) check() error {
	if err := s.checkArchitectures(); err != nil {
		return err
	}
	switch {
	case s.Nodes < 1 || s.Nodes > maxNodes:
		return fmt.Errorf("--nodes is %d; give 1 to %d", s.Nodes, maxNodes)
	case s.Nodes < len(s.Arches):
		return fmt.Errorf("--arch names %d architectures; give at least that many --nodes", len(s.Arches))
	case s.CPUs < 1 || s.CPUs > maxCPUs:
		return fmt.Errorf("--cpus is %d; give 1 to %d", s.CPUs, maxCPUs)
	case s.CPUs%s.threadsPerCore() != 0:
		return errors.New("--smt pairs the CPUs; give an even number to --cpus")
	case s.NUMANodes < 1 || s.cores()%s.NUMANodes != 0:
		return fmt.Errorf("--numa is %d; give a number that divides the node's %d cores", s.NUMANodes, s.cores())
	case s.Memory%(nodeconfig.Size(s.NUMANodes)<<20) != 0:
		return fmt.Errorf("--memory is %s; give a whole number of MiB for each NUMA node", s.Memory)
	case s.Pool.Cores >= s.cores():
		return fmt.Errorf("the pool would take %d of %d cores, and Linux must keep its boot core; lower --pool-cores or raise --cpus",
			s.Pool.Cores, s.cores())
	case s.Memory-s.Pool.Memory < minLinuxMemory:
		return fmt.Errorf("the pool would take %s of %s, and Linux needs %s; lower --pool-memory or raise --memory",
			s.Pool.Memory, s.Memory, minLinuxMemory)
	case s.CPUManagerPolicy != "none" && s.CPUManagerPolicy != "static":
		return fmt.Errorf("--cpu-manager-policy is %q; give none or static", s.CPUManagerPolicy)
	case s.QEMUPlugin != "" && !filepath.IsAbs(s.QEMUPlugin):
		return fmt.Errorf("--qemu-plugin is %q; give an absolute path", s.QEMUPlugin)
	case s.Metrics && !s.Kubernetes:
		return errors.New("--metrics needs Kubernetes; leave out --no-kubernetes")
	}
	return s.Pool.Check()
}

// sizeFlag lets a flag hold a size.
type sizeFlag struct{ *nodeconfig.Size }

func (sizeFlag) Type() string { return "size" }

func (f sizeFlag) Set(text string) (err error) {
	*f.Size, err = nodeconfig.ParseSize(text)
	return err
}
