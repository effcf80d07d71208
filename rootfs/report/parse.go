package report

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Parse reads a report.
func Parse(text []byte) (*Report, error) {
	return parse[Report](text, "report", "give all that /dev/skerry/attest has printed, and nothing else")
}

// ParseMeasurement reads a release's measurement.
func ParseMeasurement(text []byte) (*Measurement, error) {
	return parse[Measurement](text, "measurement", "give the release's measurement.json")
}

func parse[Document any](text []byte, kind, fix string) (document *Document, err error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	var head struct{ Version int }
	if err = json.Unmarshal(text, &head); err == nil && head.Version != Version {
		return nil, fmt.Errorf("the %s has version %d, and this release reads version %d: %s, or use a later release", kind, head.Version, Version, fix)
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&document)
	}
	if err != nil {
		return nil, fmt.Errorf("the %s is not valid: %w: %s", kind, err, fix)
	}
	return document, nil
}
