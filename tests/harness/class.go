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

// Repeat runs other tests of the package with another Class, as subtests of the same names.
func Repeat(t *testing.T, other Runtime, tests ...func(*testing.T)) {
	t.Helper()
	defer func(usual Runtime, patience time.Duration) { class, Patience = usual, patience }(class, Patience)
	// The emulator runs a guest's programs several times more slowly than the node's.
	class, Patience = other, 3*Patience
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(strings.TrimPrefix(path.Ext(name), ".Test"), test)
	}
}
