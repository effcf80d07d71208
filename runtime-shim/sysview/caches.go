package sysview

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/utils/cpuset"
)

// recordDirectory holds a file for each CPU, which lasts until the next boot.
const recordDirectory = "/run/skerry/caches"

// cache holds the files of one cache's directory in sysfs, by name.
type cache map[string]string

// cacheFiles are those that describe the cache itself. Linux omits what the firmware does not tell.
var cacheFiles = []string{
	"id", "level", "type", "size", "coherency_line_size", "ways_of_associativity", "number_of_sets",
	"physical_line_partition", "allocation_policy", "write_policy", "shared_cpu_list",
}

// RecordCaches notes the caches of each online CPU. It must run before the pool is reserved, since
// Linux forgets them when a CPU goes offline. It keeps the records of CPUs that are offline already.
func (m Machine) RecordCaches() error {
	online, err := m.OnlineCPUs()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(m.path(recordDirectory), 0o755); err != nil {
		return err
	}
	for _, cpu := range online.List() {
		caches, err := m.readCaches(cpu)
		if err != nil {
			return err
		}
		record, err := json.Marshal(caches)
		if err != nil {
			return err
		}
		if err := os.WriteFile(m.recordPath(cpu), record, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (m Machine) recordPath(cpu int) string {
	return m.path(recordDirectory, fmt.Sprintf("cpu%d.json", cpu))
}

func (m Machine) readCaches(cpu int) (caches []cache, err error) {
	for index := 0; ; index++ {
		dir := m.path(cpuDirectory, fmt.Sprintf("cpu%d/cache/index%d", cpu, index))
		if _, err := os.Stat(dir); err != nil {
			return caches, ignoreAbsence(err)
		}
		c := cache{}
		for _, name := range cacheFiles {
			if line, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
				c[name] = strings.TrimSpace(string(line))
			} else if ignoreAbsence(err) != nil {
				return nil, err
			}
		}
		caches = append(caches, c)
	}
}

// recordedCaches returns none for a CPU without a record: a program then assumes what it would on
// a machine whose firmware lists no caches.
func (m Machine) recordedCaches(cpu int) (caches []cache, err error) {
	record, err := os.ReadFile(m.recordPath(cpu))
	if err != nil {
		return nil, ignoreAbsence(err)
	}
	if err := json.Unmarshal(record, &caches); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): remove it, or reboot the node", m.recordPath(cpu), err)
	}
	return caches, nil
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// addCaches describes the caches of one core, as shared with the enclave's other cores only.
func (t tree) addCaches(dir string, caches []cache, e Enclave) error {
	for index, c := range caches {
		sharers, err := cpuset.Parse(c["shared_cpu_list"])
		if err != nil {
			return fmt.Errorf("the record in %s is damaged (%w): remove it, or reboot the node", recordDirectory, err)
		}
		var cores []int
		for core, cpu := range e.CPUs {
			if sharers.Contains(int(cpu)) {
				cores = append(cores, core)
			}
		}
		dir := fmt.Sprintf("%s/index%d", dir, index)
		t.add(dir, c)
		t.addSet(dir, "shared_cpu_map", "shared_cpu_list", cpuset.New(cores...), e)
	}
	return nil
}
