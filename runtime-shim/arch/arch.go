// Package arch holds what differs between CPU architectures.
package arch

import "strconv"

//go:generate ./generate.sh

// CallName returns Linux's name for a system call, or the number if it has none.
func CallName(number int) string {
	if number < len(callNames) && callNames[number] != "" {
		return callNames[number]
	}
	return strconv.Itoa(number)
}

// CallNumbers returns the number of each system call, by name.
func CallNumbers() map[string]uint32 {
	numbers := make(map[string]uint32, len(callNames))
	for number, name := range callNames {
		if name != "" {
			numbers[name] = uint32(number)
		}
	}
	return numbers
}

// BootArgument is a kernel argument that enclaves depend on.
type BootArgument struct {
	// Pattern is a regular expression for the spellings that Linux accepts.
	Pattern string
	Example string
	Purpose string
}
