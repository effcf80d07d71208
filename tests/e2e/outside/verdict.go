package outside

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// parseKnownFailures reads lines of "CASE REASON". Those that begin with # are comments.
func parseKnownFailures(text string) (map[string]string, error) {
	reasons := map[string]string{}
	for line := range strings.Lines(text) {
		name, reason, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == "" || name[0] == '#' {
			continue
		}
		if reasons[name] = strings.TrimSpace(reason); reasons[name] == "" {
			return nil, fmt.Errorf("%s has no reason; give it after a space", name)
		}
	}
	return reasons, nil
}

// verdict compares kitten with runc, on the cases that pass under runc.
type verdict struct {
	judged                     int
	known, unlisted, recovered []string
}

func judge(runc, kitten Outcomes, reasons map[string]string) (v verdict) {
	for _, name := range slices.Sorted(maps.Keys(runc)) {
		if runc[name].Status != passed {
			continue
		}
		v.judged++
		switch failed, listed := kitten[name].Status != passed, reasons[name] != ""; {
		case failed && listed:
			v.known = append(v.known, name)
		case failed:
			v.unlisted = append(v.unlisted, name)
		case listed:
			v.recovered = append(v.recovered, name)
		}
	}
	return v
}

func (v verdict) passes() int { return v.judged - len(v.known) - len(v.unlisted) }

func (v verdict) reaches(percent int) bool { return v.judged > 0 && 100*v.passes() >= percent*v.judged }

func (v verdict) String() string {
	return fmt.Sprintf("kitten passes %d of the %d that pass under runc (%.2f%%)", v.passes(), v.judged, 100*float64(v.passes())/float64(v.judged))
}
