//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// table is a Markdown table whose first row is its heading.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) print(title string) {
	fmt.Printf("\n%s\n\n", title)
	for i, row := range t {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Printf("|%s\n", strings.Repeat("---|", len(row)))
		}
	}
	fmt.Println()
}

// laboratory has two containers on Linux and four enclaves, of which the first has room for 512 MiB.
type laboratory struct{ linux, enclaves []*peer.Host }

func TestXEMEMExperiments(t *testing.T) {
	n := h.Up(t, "--no-kubernetes", "--cpus", "6", "--pool-cores", "4")
	peer.ReportFailure(t, n)
	n.Sh(`mkdir /dev/shm/bench`)
	start := func(name string, runtime h.Runtime, flags string) *peer.Host {
		host := peer.Start(n, name, runtime, flags+" --volume /dev/shm/bench:/meeting "+peer.InGroup("bench"))
		t.Cleanup(func() { host.Stop(t) })
		host.Root(t).Do("getpid")
		return host
	}
	var lab laboratory
	for i := range 2 {
		lab.linux = append(lab.linux, start(fmt.Sprint("linux", i), h.Runc, ""))
	}
	for i, memory := range []string{"640m", "256m", "256m", "256m"} {
		lab.enclaves = append(lab.enclaves, start(fmt.Sprint("enclave", i), h.Kitten, "--memory "+memory))
	}
	fmt.Printf("\n%s\n", describeMachine())
	t.Run("size", lab.throughputBySize)
	t.Run("enclaves", lab.throughputByEnclaves)
	t.Run("noise", lab.noise)
	t.Run("workflow", lab.workflow)
}

func kernelOf(host *peer.Host) string {
	if host.Runtime == h.Kitten {
		return "enclave"
	}
	return "Linux"
}

func medianOf(tries int, sample func() float64) float64 {
	samples := make([]float64, tries)
	for i := range samples {
		samples[i] = sample()
	}
	return median(samples)
}

func (lab laboratory) throughputBySize(t *testing.T) {
	const largest = 512 * h.MiB
	results := table{{"Exporter", "Importer", "A read in each", "2 MiB", "32 MiB", "128 MiB", "512 MiB"}}
	for _, from := range []*peer.Host{lab.enclaves[0], lab.linux[0]} {
		exporter := from.Spawn(t)
		share := exporter.Export(largest)
		for _, to := range []*peer.Host{lab.linux[1], lab.enclaves[1]} {
			importer := to.Spawn(t)
			access := importer.Get(share.Segment, peer.ReadWrite)
			for _, stride := range []int{peer.LargePage, peer.Page} {
				row := []string{kernelOf(from), kernelOf(to), sizeName(stride)}
				for _, size := range []int{2 * h.MiB, 32 * h.MiB, 128 * h.MiB, largest} {
					row = append(row, fmt.Sprintf("%.1f", medianOf(5, func() float64 {
						return float64(size) / float64(importer.Do("time-attach", access, size, stride, 1))
					})))
				}
				results.add(row...)
			}
		}
		exporter.Exit()
	}
	results.print("Attaching and touching, by size, in GB/s (median of 5)")
}

func sizeName(size int) string {
	if size < h.MiB {
		return fmt.Sprintf("%d KiB", size>>10)
	}
	return fmt.Sprintf("%d MiB", size/h.MiB)
}

// Each enclave has an importer of its own on Linux, and they all attach at once.
func (lab laboratory) throughputByEnclaves(t *testing.T) {
	const size, rounds = 128 * h.MiB, 40
	results := table{{"Enclaves", "Each importer, GB/s", "All together, GB/s"}}
	var importers []*peer.Peer
	var accesses []uint64
	for _, enclave := range lab.enclaves {
		importer := lab.linux[0].Spawn(t)
		importers = append(importers, importer)
		accesses = append(accesses, importer.Get(enclave.Spawn(t).Export(size).Segment, peer.ReadWrite))

		start, spent := time.Now(), uint64(0)
		for i, p := range importers {
			p.Begin("time-attach", accesses[i], size, peer.Page, rounds)
		}
		for _, p := range importers {
			spent += p.Collect().Value(0)
		}
		bytes := float64(len(importers) * size * rounds)
		results.add(fmt.Sprint(len(importers)), fmt.Sprintf("%.1f", bytes/float64(spent)), fmt.Sprintf("%.1f", bytes/float64(time.Since(start))))
	}
	results.print("Attaching 128 MiB to Linux's two CPUs and reading in each 4 KiB, by the number of enclaves")
}

func (lab laboratory) noise(t *testing.T) {
	results := table{{"Exporter", "Attached 10 times a second", "Detours over 10 us, per second", "Time lost, %", "Longest, us"}}
	for _, from := range []*peer.Host{lab.enclaves[0], lab.linux[0]} {
		exporter, importer := from.Spawn(t), lab.linux[1].Spawn(t)
		access := importer.Get(exporter.Export(512*h.MiB).Segment, peer.ReadWrite)
		control := importer.Join(exporter.Export(peer.Page))
		for _, size := range []int{0, peer.Page, peer.LargePage, 512 * h.MiB} {
			exporter.Do("poke", control.Source, 0)
			exporter.Begin("detours", control.Source)
			for range 20 {
				time.Sleep(100 * time.Millisecond)
				// The first row pays for a command too, so that only the attachment differs.
				importer.Do("time-attach", access, size, peer.LargePage, min(size, 1))
			}
			importer.Do("poke", control.View, 1)
			answer, name := exporter.Collect(), "nothing"
			if size > 0 {
				name = sizeName(size)
			}
			value := func(index int) float64 { return float64(answer.Value(index)) }
			results.add(kernelOf(from), name, fmt.Sprintf("%.0f", value(1)*1e9/value(0)), fmt.Sprintf("%.2f", 100*value(2)/value(0)), fmt.Sprintf("%.0f", value(3)/1e3))
		}
		exporter.Exit()
	}
	results.print("Noise on an exporter while a process on Linux attaches")
}

func (lab laboratory) workflow(t *testing.T) {
	const size, steps = 32 * h.MiB, 4
	results := table{{"Simulation", "The field travels by", "Synchronous", "Asynchronous"}}
	for _, from := range []*peer.Host{lab.enclaves[0], lab.linux[0]} {
		simulation, analytics := from.Spawn(t), lab.linux[1].Spawn(t)
		share, private := simulation.Export(size), analytics.MapLarge(size)
		analytics.Fill(private, size, 0)
		access := analytics.Get(share.Segment, peer.ReadOnly)

		meeting := "/meeting/" + from.Name
		listener := analytics.Do("socket", meeting+".socket", 1)
		near := simulation.Do("socket", meeting+".socket", 0)
		far := analytics.Do("accept4", listener)
		open := func(p *peer.Peer) uint64 {
			return p.Do("openat", unix.AT_FDCWD, meeting, unix.O_CREAT|unix.O_RDWR, 0o600)
		}
		written, read := open(simulation), open(analytics)

		for _, way := range []struct {
			title, transport string
			handle           uint64
		}{
			{"XEMEM, attached once", "once", access},
			{"XEMEM, attached each step", "each", access},
			{"a Unix socket", "socket", 0},
			{"a file in `/dev/shm`", "file", read},
		} {
			row := []string{kernelOf(from), way.title}
			for asynchronous := range 2 {
				row = append(row, fmt.Sprintf("%.0f", medianOf(3, func() float64 {
					analytics.Begin("analyse", way.transport, far, way.handle, private, size, steps, asynchronous)
					took := simulation.Do("simulate", way.transport, near, written, share.Source, size, steps)
					h.Equal(t, "words that the analytics found wrong", analytics.Collect().Value(0), 0)
					return float64(took) / steps / 1e6
				})))
			}
			results.add(row...)
		}
	}
	results.print("The in situ workflow: a step of the simulation over 32 MiB, in ms, with the analytics on Linux (median of 3)")
}
