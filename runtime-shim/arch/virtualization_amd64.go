package arch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Virtualization names the means by which the node below root hosts guests, or says why it has none.
func Virtualization(root string) (string, error) {
	info, err := os.ReadFile(filepath.Join(root, "proc/cpuinfo"))
	if err != nil {
		return "", fmt.Errorf("%w: mount /proc", err)
	}
	has := map[string]bool{}
	for line := range strings.Lines(string(info)) {
		// Intel's features have the line "vmx flags" to themselves.
		if key, flags, _ := strings.Cut(line, ":"); strings.HasSuffix(strings.TrimSpace(key), "flags") {
			for _, flag := range strings.Fields(flags) {
				has[flag] = true
			}
		}
	}
	switch {
	case has["svm"] && has["npt"]:
		return "SVM", nil
	case has["vmx"] && has["ept"] && has["unrestricted_guest"]:
		return "VMX", nil
	}
	return "", errors.New("the CPU has neither the flags svm and npt, nor vmx, ept and unrestricted_guest: turn on virtualization in the firmware, or use another node")
}

// Protection says why the node below root cannot have secure guests.
func Protection(string) error {
	return errors.New("the hafnium class does not run on x86-64: use an arm64 node, or the palacios class")
}
