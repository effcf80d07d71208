package arch

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVirtualizationNeedsEveryFlag(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "proc"), 0o755))
	for info, want := range map[string]string{
		"flags\t\t: fpu svm npt\n":                                  "SVM",
		"flags\t\t: fpu vmx\nvmx flags\t: ept unrestricted_guest\n": "VMX",
		"flags\t\t: fpu vmx\nvmx flags\t: ept\n":                    "",
		"model name\t: npt\nflags\t\t: svm svm_lock\n":              "",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(root, "proc/cpuinfo"), []byte(info), 0o644))
		means, err := Virtualization(root)
		require.Equal(t, want, means, info)
		require.Equal(t, want == "", err != nil, info)
	}
}
