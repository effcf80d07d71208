// Package grant decides which cores and memory a container gets. In a pod the kubelet has chosen
// them. Elsewhere the operator's --cpus and --memory size them.
package grant

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"skerry.io/skerry/runtime-shim/pool"
)

// The resources that a container asks for in its limits.
const (
	CoresResource  = "skerry.io/cores"
	BlocksResource = "skerry.io/memory-blocks"
)

// CoreID is the kubelet's name for a core.
func CoreID(cpu uint32) string { return strconv.FormatUint(uint64(cpu), 10) }

// BlockID is the kubelet's name for a token that stands for any one block of a NUMA node.
func BlockID(node uint32, index int) string { return fmt.Sprintf("n%d-%d", node, index) }

// Grant holds the device ids that the kubelet has assigned.
type Grant struct {
	Cores  []string
	Blocks []string
}

// Pod holds the grant of each container that has one, by name.
type Pod map[string]*Grant

func (p Pod) add(container, resource string, ids []string) {
	if len(ids) == 0 || (resource != CoresResource && resource != BlocksResource) {
		return
	}
	if p[container] == nil {
		p[container] = &Grant{}
	}
	if g := p[container]; resource == CoresResource {
		g.Cores = append(g.Cores, ids...)
	} else {
		g.Blocks = append(g.Blocks, ids...)
	}
}

func noGrant(class string) error {
	return fmt.Errorf("this %s pod has no grant: add %s and %s to a container's resources.limits, or remove runtimeClassName",
		class, CoresResource, BlocksResource)
}

// Unrecorded refuses a container that carries the guard, and is missing from its Pod.
func Unrecorded(container string) error {
	return fmt.Errorf("container %q asks for an enclave, but the kubelet has no record of its grant: recreate the pod", container)
}

// Check refuses a kitten pod that could not run as its author meant.
func (p Pod) Check() error {
	if len(p) == 0 {
		return noGrant("kitten")
	}
	for name, g := range p {
		if _, err := g.Placement(); err != nil {
			return fmt.Errorf("container %q: %w", name, err)
		}
	}
	return nil
}

// Placement turns a container's device ids into cores and NUMA nodes.
func (g Grant) Placement() (pool.Placement, error) {
	if len(g.Cores) == 0 || len(g.Blocks) == 0 {
		missing := CoresResource
		if len(g.Blocks) == 0 {
			missing = BlocksResource
		}
		return pool.Placement{}, fmt.Errorf("an enclave needs both %s and %s: add %s to resources.limits", CoresResource, BlocksResource, missing)
	}
	return g.parse()
}

func (g Grant) parse() (p pool.Placement, err error) {
	if p.CPUs, err = parseIDs(g.Cores, func(id string) string { return id }); err != nil {
		return p, err
	}
	p.Nodes, err = parseIDs(g.Blocks, func(id string) string {
		node, _, _ := strings.Cut(strings.TrimPrefix(id, "n"), "-")
		return node
	})
	return p, err
}

// parseIDs returns the number within each distinct id, in order.
func parseIDs(ids []string, digits func(id string) string) ([]uint32, error) {
	var numbers []uint32
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		number, err := strconv.ParseUint(digits(id), 10, 31)
		if err != nil {
			return nil, fmt.Errorf("the kubelet assigned the unknown device %q: install the device plugin and the runtime from one Skerry release", id)
		}
		numbers = append(numbers, uint32(number))
	}
	slices.Sort(numbers)
	return numbers, nil
}
