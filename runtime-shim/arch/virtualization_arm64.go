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
	found, err := os.ReadFile(filepath.Join(root, "sys/module/skerry/parameters/monitor"))
	if err != nil {
		return "", fmt.Errorf("%w: load skerry.ko", err)
	}
	if strings.TrimSpace(string(found)) != "Y" {
		return "", errors.New("the node has no monitor: boot monitor.img in the kernel's place")
	}
	return "the monitor", nil
}
