// Package bench compares kitten with runc on default and on tuned Linux, palacios with KVM, and hafnium with palacios.
// This file holds the figures, and targets.go what is required of them. The tests take the samples.
package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// formatVersion rises when a field of Report changes its meaning or goes away.
const formatVersion = 1

// The sides of the comparison.
const (
	Kitten       = "kitten"
	DefaultLinux = "runc, default"
	TunedLinux   = "runc, tuned"
)

// Report is the result of a run, as it is stored.
type Report struct {
	FormatVersion int    `json:"formatVersion"`
	Machine       string `json:"machine"`
	Rows          []*Row `json:"rows"`

	sides []string
}

// Row is one quantity, with each side's samples.
type Row struct {
	Name    string               `json:"name"`
	Title   string               `json:"title"`
	Samples map[string][]float64 `json:"samples"`
}

// NewReport returns kitten's report, without samples.
func NewReport(machine string) *Report { return newReport(machine, Kitten, DefaultLinux, TunedLinux) }

func newReport(machine string, sides ...string) *Report {
	r := &Report{FormatVersion: formatVersion, Machine: machine, sides: sides}
	for _, row := range [][2]string{
		{"interrupts", "Interrupts in 10 s, noisy neighbour"},
		{"detours", "Detours over 10 us, per second"},
		{"detour-share", "Time lost to detours, %"},
		{"longest-detour", "Longest detour, us"},
		{"start", "Start, ms"},
		{"local-call", "Local call, ns"},
		{"local-call-filtered", "Local call under seccomp, ns"},
		{"delegated-call", "Delegated call, ns"},
		{"delegated-call-filtered", "Delegated call under seccomp, ns"},
		{"fork", "Fork, exit and wait, ms"},
		{"exec", "Spawn a program and wait, ms"},
		{"hand-off", "Futex hand-off on one core, us"},
		{"hand-off-across", "Futex hand-off between cores, us"},
		{"first-touch", "First touch of 256 MiB, ms"},
		{"stream-copy", "STREAM copy, MB/s"},
		{"stream-scale", "STREAM scale, MB/s"},
		{"stream-add", "STREAM add, MB/s"},
		{"stream-triad", "STREAM triad, MB/s"},
		{"netpipe-latency", "NetPIPE latency, us"},
		{"netpipe-bandwidth", "NetPIPE bandwidth, MB/s"},
		{"hpcc-hpl", "HPCC HPL, Mflop/s"},
		{"hpcc-ptrans", "HPCC PTRANS, MB/s"},
		{"hpcc-random-access", "HPCC RandomAccess, million updates/s"},
		{"hpcc-fft", "HPCC FFT, Mflop/s"},
		{"hpcc-ring-latency", "HPCC ring latency, us"},
		{"hpcc-ring-bandwidth", "HPCC ring bandwidth, MB/s"},
		{"network-send", "TCP to the node, MB/s"},
		{"network-receive", "TCP from the node, MB/s"},
		{"file-write", "Writing a shared file, MB/s"},
		{"file-read", "Reading it, MB/s"},
		{"exits-start", "Exits until the program runs"},
		{"exits-computing", "Exits in 10 s of computing, noisy neighbour"},
		{"instructions", "Instructions for a fixed loop, millions"},
		{"exits-per-tick", "Exits for each tick of a computing guest"},
		{"instructions-stream", "Instructions for STREAM, millions"},
		{"instructions-hpcc", "Instructions for HPCC on one rank, millions"},
		{"donation", "Donating memory, MB/s"},
		{"wipe", "Wiping it, MB/s"},
		{"overhead", "Memory beyond the guest's, MiB"},
		{"kernel-memory", "Co-kernel's memory by its own count, MiB"},
		{"untouchable-memory", "Grant that a program cannot touch, MiB"},
	} {
		r.Rows = append(r.Rows, &Row{Name: row[0], Title: row[1], Samples: map[string][]float64{}})
	}
	return r
}

func (r *Report) row(name string) *Row {
	if index := slices.IndexFunc(r.Rows, func(row *Row) bool { return row.Name == name }); index >= 0 {
		return r.Rows[index]
	}
	return nil
}

// Add records lines of "NAME VALUE". The suffix is appended to each name.
func (r *Report) Add(side, lines, suffix string) error {
	if lines == "" {
		return errors.New("no samples")
	}
	for line := range strings.Lines(lines) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, err := strconv.ParseFloat(text, 64)
		row := r.row(name + suffix)
		if err != nil || row == nil {
			return fmt.Errorf("%q is not a sample", line)
		}
		row.Samples[side] = append(row.Samples[side], value)
	}
	return nil
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// figure keeps three digits, and never uses an exponent.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Measured returns the rows that have samples.
func (r *Report) Measured() []*Row {
	return slices.DeleteFunc(slices.Clone(r.Rows), func(row *Row) bool { return len(row.Samples) == 0 })
}

// Table shows each median, with the least and the greatest sample.
func (r *Report) Table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "median (range)\t"+strings.Join(r.sides, "\t"))
	for _, row := range r.Measured() {
		cells := []string{row.Title}
		for _, side := range r.sides {
			cell := "-"
			if samples := row.Samples[side]; len(samples) > 0 {
				cell = fmt.Sprintf("%s (%s to %s)", figure(median(samples)), figure(slices.Min(samples)), figure(slices.Max(samples)))
			}
			cells = append(cells, cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
	return text.String()
}
