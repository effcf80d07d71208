package harness

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Marks reads the counts of tests/programs/instructions.
type Marks struct {
	path string
	seen int
}

// NewMarks returns the marks of a node that has yet to boot.
func NewMarks(t testing.TB) *Marks { return &Marks{path: filepath.Join(t.TempDir(), "marks")} }

// Flags boot a node with the plugin.
func (m *Marks) Flags() []string {
	return []string{"--qemu-plugin", Built("tests/instructions.so") + ",output=" + m.path}
}

// Between returns what each CPU executed between the next two marks, which must have passed.
func (m *Marks) Between(t testing.TB) []uint64 {
	t.Helper()
	m.seen += 2
	text, err := os.ReadFile(m.path)
	lines := strings.Fields(string(text))
	if err != nil || len(lines) < m.seen {
		t.Fatalf("the plugin has seen %d marks, want %d (%v)", len(lines), m.seen, err)
	}
	before, counts := Decode[[]uint64](t, lines[m.seen-2]), Decode[[]uint64](t, lines[m.seen-1])
	for cpu := range counts {
		counts[cpu] -= before[cpu]
	}
	return counts
}
