package harness

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
)

var class = Kitten

// Class is the runtime that is compared with runc: Kitten, unless the test runs inside Repeat.
func Class() Runtime { return class }

// AllowForGuests triples a test's Patience. The emulator runs a guest's programs several times more slowly than the node's.
func AllowForGuests(t *testing.T) { MultiplyPatience(t, 3) }

// MultiplyPatience lasts until the test ends.
func MultiplyPatience(t *testing.T, factor int) {
	usual := Patience
	t.Cleanup(func() { Patience = usual })
	Patience *= time.Duration(factor)
}

// Repeat runs other tests of the package with another Class, as subtests of the same names.
func Repeat(t *testing.T, other Runtime, tests ...func(*testing.T)) {
	t.Helper()
	if other == Hafnium && Arch() != "arm64" {
		t.Skip("secure VMs are for arm64")
	}
	AllowForGuests(t)
	defer func(usual Runtime) { class = usual }(class)
	class = other
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(strings.TrimPrefix(path.Ext(name), ".Test"), test)
	}
}
