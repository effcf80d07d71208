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
	return "the monitor", require(root, "monitor", "the node has no monitor: boot monitor.img in the kernel's place")
}

// Protection says why the node below root cannot have secure guests, if it cannot.
func Protection(root string) error {
	if _, err := Virtualization(root); err != nil {
		return err
	}
	return require(root, "protects", "the monitor protects no guest here: it needs a direct boot, an SMMUv3 and a platform key, and the boot console says what it lacked")
}

func require(root, parameter, lack string) error {
	found, err := os.ReadFile(filepath.Join(root, "sys/module/skerry/parameters", parameter))
	if err != nil {
		return fmt.Errorf("%w: load skerry.ko", err)
	}
	if strings.TrimSpace(string(found)) != "Y" {
		return errors.New(lack)
	}
	return nil
}
