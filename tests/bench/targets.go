package bench

import (
	"errors"
	"fmt"
	"slices"
)

// The sides of the comparison of guests.
const (
	Palacios = "palacios"
	KVM      = "QEMU with KVM"
	Hafnium  = "hafnium"
)

// NewGuestReport returns the report of palacios, without samples.
func NewGuestReport(machine string) *Report { return newReport(machine, Palacios, KVM) }

// NewSecureReport returns the report of hafnium, without samples.
func NewSecureReport(machine string) *Report { return newReport(machine, Hafnium, Palacios) }

// Missed returns the required targets that the first side misses. A target without samples is missed.
func (r *Report) Missed() error {
	below := func(name string) error {
		return r.against(name, "below", func(ours, theirs float64) bool { return ours < theirs })
	}
	within := func(name string, factor float64) error {
		return r.against(name, fmt.Sprintf("within %g times", factor), func(ours, theirs float64) bool { return ours <= factor*theirs })
	}
	if r.sides[0] == Hafnium {
		return errors.Join(within("start", 2), within("exits-per-tick", 1), within("instructions-stream", 1.02), within("instructions-hpcc", 1.02))
	}
	if r.sides[0] == Palacios {
		return errors.Join(below("start"), below("exits-start"), below("exits-computing"), within("instructions", 1.05), r.atMost("overhead", 64))
	}
	return errors.Join(within("start", 1.5), below("local-call"), below("local-call-filtered"),
		r.atMost("kernel-memory", 16), r.atMost("untouchable-memory", 16))
}

// against compares the median of the first side with that of each other.
func (r *Report) against(name, target string, met func(ours, theirs float64) bool) (missed error) {
	row := r.row(name)
	for _, side := range r.sides[1:] {
		ours, theirs := row.Samples[r.sides[0]], row.Samples[side]
		if len(ours) == 0 || len(theirs) == 0 {
			missed = errors.Join(missed, fmt.Errorf("%s: too few samples to compare with %s", row.Title, side))
		} else if !met(median(ours), median(theirs)) {
			missed = errors.Join(missed, fmt.Errorf("%s: %s is not %s %s (%s)", row.Title, figure(median(ours)), target, figure(median(theirs)), side))
		}
	}
	return missed
}

func (r *Report) atMost(name string, limit float64) error {
	row := r.row(name)
	if samples := row.Samples[r.sides[0]]; len(samples) == 0 || slices.Max(samples) > limit {
		return fmt.Errorf("%s: want at most %g, got %v", row.Title, limit, samples)
	}
	return nil
}
