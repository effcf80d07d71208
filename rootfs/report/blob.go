package report

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
)

// item is a node of a device tree, if it has no name, or else a property.
type item struct{ node, name, value string }

var errMalformed = errors.New("its blob is malformed, or is not laid out as the back ends write it")

// flatten reads a blob (Devicetree Specification 0.4, chapter 5). It takes one layout only, with no
// reservation, gap or filler, so that Linux can find nothing in it that this has not.
func flatten(blob []byte) ([]item, error) {
	const magic, version, reservations, structure = 0xd00dfeed, 17, 40, 56
	var header struct {
		Magic, Size, Structure, Strings, Reservations        uint32
		Version, Oldest, BootCPU, StringsSize, StructureSize uint32
		LastReservation                                      [2]uint64
	}
	_, err := binary.Decode(blob, binary.BigEndian, &header)
	names := structure + int(header.StructureSize)
	if err != nil || header.Magic != magic || header.Version != version || header.BootCPU != 0 ||
		header.Reservations != reservations || header.LastReservation != [2]uint64{} || header.Structure != structure ||
		int(header.Strings) != names || names+int(header.StringsSize) != len(blob) || int(header.Size) != len(blob) {
		return nil, errMalformed
	}
	return (&tokens{rest: blob[structure:names]}).items(blob[names:])
}

// tokens yields zeros once it is broken.
type tokens struct {
	rest   []byte
	broken bool
}

func (t *tokens) take(length int) []byte {
	padded := (length + 3) &^ 3
	if t.broken = t.broken || padded > len(t.rest); t.broken {
		return make([]byte, 4)
	}
	taken := t.rest[:length]
	t.rest = t.rest[padded:]
	return taken
}

func (t *tokens) word() int { return int(binary.BigEndian.Uint32(t.take(4))) }

func (t *tokens) text(from []byte, offset int) string {
	text, _, ended := bytes.Cut(from[min(offset, len(from)):], []byte{0})
	t.broken = t.broken || !ended
	return string(text)
}

func (t *tokens) items(names []byte) (items []item, err error) {
	const beginNode, endNode, property, end = 1, 2, 3, 9
	const maxDepth = 4
	var open []string
	for !t.broken {
		switch token := t.word(); {
		case token == beginNode && len(open) < maxDepth && (len(open) > 0 || len(items) == 0):
			name := t.text(t.rest, 0)
			t.take(len(name) + 1)
			t.broken = t.broken || strings.Contains(name, "/")
			open = append(open, name)
			items = append(items, item{node: strings.Join(open, "/") + "/"})
		case token == endNode && len(open) > 0:
			open = open[:len(open)-1]
		case token == property && len(open) > 0:
			length, name := t.word(), t.text(names, t.word())
			t.broken = t.broken || name == ""
			items = append(items, item{strings.Join(open, "/") + "/", name, string(t.take(length))})
		case token == end && len(open) == 0 && len(t.rest) == 0:
			return items, nil
		default:
			t.broken = true
		}
	}
	return nil, errMalformed
}
