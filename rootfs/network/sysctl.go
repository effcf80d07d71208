package network

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// TakeSysctls applies the network's sysctls, and removes them from the map. runc would refuse
// them, because the pod's network namespace is the guest's first.
func TakeSysctls(sysctls map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(sysctls)) {
		path, ok := sysctlPath(key)
		if !ok {
			continue
		}
		if err := os.WriteFile(path, []byte(sysctls[key]), 0); err != nil {
			return fmt.Errorf("cannot set the sysctl %s to %q in the guest: %w", key, sysctls[key], err)
		}
		delete(sysctls, key)
	}
	return nil
}

// sysctlPath follows sysctl.d(5): if the first separator is a dot, dots and slashes change places.
func sysctlPath(key string) (path string, isNetwork bool) {
	if strings.HasPrefix(key, "net.") {
		key = strings.NewReplacer(".", "/", "/", ".").Replace(key)
	}
	path = filepath.Join("/proc/sys", key)
	return path, strings.HasPrefix(path, "/proc/sys/net/")
}
