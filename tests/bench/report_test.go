package bench

import (
	"errors"
	"strings"
	"testing"
)

func reportWith(t *testing.T, kitten string) *Report {
	t.Helper()
	r := NewReport("test")
	for side, samples := range map[string]string{
		Kitten:       kitten,
		DefaultLinux: "start 1000\nlocal-call 600\nlocal-call-filtered 700\n",
		TunedLinux:   "start 1100\nlocal-call 1000\nlocal-call-filtered 1100\n",
	} {
		if err := r.Add(side, samples, ""); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func TestEachTargetIsEnforcedAtItsBound(t *testing.T) {
	const barelyMet = "start 1500\nlocal-call 599\nlocal-call-filtered 699\nkernel-memory 16\nuntouchable-memory 16\n"
	if err := reportWith(t, barelyMet).Missed(); err != nil {
		t.Errorf("a report that meets the targets: %v", err)
	}
	for line := range strings.Lines(barelyMet) {
		name, _, _ := strings.Cut(line, " ")
		worse := strings.NewReplacer("1500", "1501", "599", "600", "699", "700", "16", "16.1").Replace(line)
		for _, replacement := range []string{worse, ""} {
			r := reportWith(t, strings.Replace(barelyMet, line, replacement, 1))
			if err := r.Missed(); err == nil || !strings.Contains(err.Error(), r.row(name).Title) {
				t.Errorf("with %q in place of %q: got %v", replacement, line, err)
			}
		}
	}
}

func TestTableShowsMedianAndRange(t *testing.T) {
	table := reportWith(t, "start 4000\nstart 1000\nstart 1234567\nstart 2000\n").Table()
	if !strings.Contains(table, "3000 (1000 to 1230000)") {
		t.Error(table)
	}
}

func TestOtherOutputIsNotTakenForSamples(t *testing.T) {
	for _, lines := range []string{"", "start\n", "start soon\n", "unknown 1\n"} {
		if NewReport("test").Add(Kitten, lines, "") == nil {
			t.Errorf("%q was accepted", lines)
		}
	}
}

func TestEachTargetOfGuestsIsEnforcedAtItsBound(t *testing.T) {
	missed := func(ours string) error {
		r := NewGuestReport("test")
		if err := errors.Join(r.Add(Palacios, ours, ""), r.Add(KVM, "start 100\nexits-start 100\nexits-computing 100\ninstructions 100\n", "")); err != nil {
			t.Fatal(err)
		}
		return r.Missed()
	}
	const barelyMet = "start 99\nexits-start 99\nexits-computing 99\ninstructions 105\noverhead 64\n"
	if err := missed(barelyMet); err != nil {
		t.Errorf("a report that meets the targets: %v", err)
	}
	for line := range strings.Lines(barelyMet) {
		worse := strings.NewReplacer("99", "100", "105", "106", "64", "65").Replace(line)
		if missed(strings.Replace(barelyMet, line, worse, 1)) == nil {
			t.Errorf("%q meets its target", worse)
		}
	}
}
