package sysview

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/utils/cpuset"
)

// tree holds files and symbolic links by their relative paths.
type tree map[string]entry

type entry struct {
	text   string
	isLink bool
}

func (t tree) add(dir string, lines map[string]string) {
	for name, line := range lines {
		t[filepath.Join(dir, name)] = entry{text: line + "\n"}
	}
}

// addSet adds both of the forms in which sysfs gives a set of CPUs.
func (t tree) addSet(dir, maskName, listName string, cores cpuset.CPUSet, e Enclave) {
	t.add(dir, map[string]string{maskName: cpuMask(cores, len(e.CPUs)), listName: cores.String()})
}

func (t tree) link(name, target string) { t[name] = entry{text: target, isLink: true} }

// write lets any user read the tree. It rewrites files in place, since they may be mounted already.
func (t tree) write(root string) error {
	for name, e := range t {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err == nil && e.isLink {
			err = os.Symlink(e.text, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(e.text), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cpuMask writes a set as sysfs does: in 32-bit words, the highest first.
func cpuMask(cores cpuset.CPUSet, width int) string {
	var words []string
	for base := (width - 1) / 32 * 32; base >= 0; base -= 32 {
		var word uint32
		for bit := range 32 {
			if cores.Contains(base + bit) {
				word |= 1 << bit
			}
		}
		words = append(words, fmt.Sprintf("%0*x", (min(width-base, 32)+3)/4, word))
	}
	return strings.Join(words, ",")
}
