package harness

import (
	"errors"
	"fmt"
	"os"
	"regexp"
)

var takenVector = regexp.MustCompile(`Servicing hardware INT=(0x[0-9a-f]+)`)

// InterruptsByVector is Interrupts for an x86-64 node, split by vectors such as "0xec". It leaves out those that
// a VMM injects into its guest.
func (n *Node) InterruptsByVector(seconds int) []map[string]int {
	n.t.Helper()
	threads := n.cpuThreads()
	starts, counts := make([]int, len(threads)), make([]map[string]int, len(threads))
	for cpu, thread := range threads {
		starts[cpu] = len(n.emulatorLog(thread))
	}
	n.Interrupts(seconds)
	for cpu, thread := range threads {
		counts[cpu] = map[string]int{}
		for _, match := range takenVector.FindAllSubmatch(n.emulatorLog(thread)[starts[cpu]:], -1) {
			counts[cpu][string(match[1])]++
		}
	}
	return counts
}

// emulatorLog is empty until that thread of QEMU first has something to say.
func (n *Node) emulatorLog(thread int) []byte {
	n.t.Helper()
	log, err := os.ReadFile(emulatorFile(fmt.Sprint("log-", thread)))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		n.t.Fatal(err)
	}
	return log
}

// cpuThreads asks QEMU which of its threads runs each CPU.
func (n *Node) cpuThreads() []int {
	n.t.Helper()
	cpus := Decode[[]struct {
		Index  int `json:"cpu-index"`
		Thread int `json:"thread-id"`
	}](n.t, n.qmp("query-cpus-fast", Object{}))
	threads := make([]int, len(cpus))
	for _, cpu := range cpus {
		threads[cpu.Index] = cpu.Thread
	}
	return threads
}
