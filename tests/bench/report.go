// Package bench compares kitten with runc on default and on tuned Linux. This file holds the
// figures and the targets; bench_test.go takes the samples.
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

var sides = []string{Kitten, DefaultLinux, TunedLinux}

// Report is the result of a run, as it is stored.
type Report struct {
	FormatVersion int    `json:"formatVersion"`
	Machine       string `json:"machine"`
	Rows          []*Row `json:"rows"`
}

// Row is one quantity, with each side's samples.
type Row struct {
	Name    string               `json:"name"`
	Title   string               `json:"title"`
	Samples map[string][]float64 `json:"samples"`
}

// NewReport returns a report without samples.
func NewReport(machine string) *Report {
	r := &Report{FormatVersion: formatVersion, Machine: machine}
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

// Table shows each median, with the least and the greatest sample.
func (r *Report) Table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "median (range)\t"+strings.Join(sides, "\t"))
	for _, row := range r.Rows {
		cells := []string{row.Title}
		for _, side := range sides {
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

// Missed returns the required targets that kitten misses. A target without samples is missed.
func (r *Report) Missed() error {
	const startFactor, kernelMiB = 1.5, 16
	var missed []error
	against := func(name, target string, met func(kitten, linux float64) bool) {
		row := r.row(name)
		for _, side := range sides[1:] {
			kitten, linux := row.Samples[Kitten], row.Samples[side]
			if len(kitten) == 0 || len(linux) == 0 {
				missed = append(missed, fmt.Errorf("%s: too few samples to compare with %s", row.Title, side))
			} else if !met(median(kitten), median(linux)) {
				missed = append(missed, fmt.Errorf("%s: %s is not %s %s (%s)", row.Title, figure(median(kitten)), target, figure(median(linux)), side))
			}
		}
	}
	against("start", "within 1.5 times", func(kitten, linux float64) bool { return kitten <= startFactor*linux })
	for _, name := range []string{"local-call", "local-call-filtered"} {
		against(name, "below", func(kitten, linux float64) bool { return kitten < linux })
	}
	for _, name := range []string{"kernel-memory", "untouchable-memory"} {
		row := r.row(name)
		if samples := row.Samples[Kitten]; len(samples) == 0 || slices.Max(samples) > kernelMiB {
			missed = append(missed, fmt.Errorf("%s: want at most %d, got %v", row.Title, kernelMiB, samples))
		}
	}
	return errors.Join(missed...)
}
