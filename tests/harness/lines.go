package harness

import (
	"iter"
	"strings"
	"time"
)

// Lines yields each line of the standard output as it comes, until the command ends or falls silent for so long.
func (p *Process) Lines(silence time.Duration) iter.Seq[string] {
	return func(yield func(string) bool) {
		read, heard := 0, time.Now()
		for ended := false; !ended && time.Since(heard) < silence; time.Sleep(200 * time.Millisecond) {
			ended = p.Ended()
			fresh := p.stdout.String()[read:]
			for line := range strings.Lines(fresh[:strings.LastIndexByte(fresh, '\n')+1]) {
				read, heard = read+len(line), time.Now()
				if !yield(strings.TrimSuffix(line, "\n")) {
					return
				}
			}
		}
	}
}
