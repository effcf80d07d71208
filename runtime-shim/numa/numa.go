// Package numa picks resources from as few NUMA nodes as it can.
package numa

import (
	"cmp"
	"maps"
	"slices"
)

// Groups holds resources by NUMA node.
type Groups[T any] map[uint32][]T

// Add puts a resource last in its node's group.
func (g Groups[T]) Add(node uint32, item T) { g[node] = append(g[node], item) }

// Nodes lists the nodes in order.
func (g Groups[T]) Nodes() []uint32 { return slices.Sorted(maps.Keys(g)) }

// Len counts the resources of all nodes.
func (g Groups[T]) Len() (count int) {
	for _, items := range g {
		count += len(items)
	}
	return count
}

// Take picks up to count resources, and says which nodes they are on. It drains the preferred nodes
// first. Then it uses the first node that has all the rest, or failing that the fullest nodes.
func (g Groups[T]) Take(count int, preferred []uint32) (taken []T, nodes []uint32) {
	drain := func(order []uint32) {
		for _, node := range order {
			if share := min(count-len(taken), len(g[node])); share > 0 && !slices.Contains(nodes, node) {
				taken, nodes = append(taken, g[node][:share]...), append(nodes, node)
			}
		}
	}
	drain(preferred)
	rest, others := count-len(taken), g.Nodes()
	slices.SortStableFunc(others, func(a, b uint32) int {
		return cmp.Compare(min(len(g[b]), rest), min(len(g[a]), rest))
	})
	drain(others)
	return taken, nodes
}
