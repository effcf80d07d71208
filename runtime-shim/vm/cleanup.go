package vm

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"skerry.io/skerry/runtime-shim/vm/cgroup"
	"skerry.io/skerry/runtime-shim/vm/namespace"
	"skerry.io/skerry/runtime-shim/vm/network"
)

// All that a VM's folder holds.
const (
	recordName = "record.json"
	shareName  = "share"
	socketName = "vsock"
)

// record names what can outlive a killed shim. Linux takes back the rest: the enclave, the processes,
// the share's mounts, the taps and port-forward.
type record struct {
	Cgroup string `json:"cgroup"`
	NetNS  string `json:"netns"`
}

func (r record) write(dir string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, recordName), data, 0o600)
}

// Cleanup does the work of Close for a VM whose shim has died. The folder need not exist.
// After a failure the record stays, for another try.
func Cleanup(dir string) error { return thisNode.cleanUp(dir) }

func (n node) cleanUp(dir string) error {
	data, err := os.ReadFile(filepath.Join(dir, recordName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Nothing is set up before the record is whole.
	var r record
	if json.Unmarshal(data, &r) != nil {
		return removeDir(dir)
	}
	group, err := cgroup.Parse(n.cgroups, r.Cgroup)
	if err == nil {
		// This comes first, because the taps last as long as the back ends.
		err = group.Remove()
	}
	if err := errors.Join(err, restoreNetwork(r.NetNS)); err != nil {
		return err
	}
	return removeDir(dir)
}

func restoreNetwork(path string) error {
	netns, err := namespace.Open(namespace.Network, path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, namespace.ErrWrongKind) {
		// The namespace was the VM's own, or has been removed.
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(network.Restore(netns), netns.Close())
}

// removeDir never descends into a folder, and stops at a failure.
func removeDir(dir string) error {
	for _, name := range []string{socketName, shareName, recordName, ""} {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
