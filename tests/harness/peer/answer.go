package peer

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// OK is the outcome of a command that succeeded.
const OK = "ok"

// Answer is what a process says to a command.
type Answer struct {
	// Outcome is OK, or the name of an error number or of a fault's signal. A nameless number is in decimal.
	Outcome string
	Words   []string
}

func parseAnswer(text string) Answer {
	kind, rest, _ := strings.Cut(text, " ")
	number, _ := strconv.Atoi(rest)
	switch kind {
	case OK:
		return Answer{OK, strings.Fields(rest)}
	case "signal":
		return Answer{Outcome: unix.SignalName(syscall.Signal(number))}
	case "errno":
		if name := unix.ErrnoName(syscall.Errno(number)); name != "" {
			return Answer{Outcome: name}
		}
		return Answer{Outcome: rest}
	}
	return Answer{Outcome: strconv.Quote(text)}
}

// Value returns a word that is a number.
func (a Answer) Value(index int) uint64 {
	value, err := strconv.ParseUint(a.Words[index], 0, 64)
	if err != nil {
		panic(err)
	}
	return value
}

func (a Answer) String() string { return strings.Join(append([]string{a.Outcome}, a.Words...), " ") }
