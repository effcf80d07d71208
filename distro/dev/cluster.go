package dev

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"
)

const (
	clusterVariable = "SKERRY_DEV_CLUSTER"
	stateVersion    = 1
	stateFile       = "cluster.json"
)

// cluster is a state folder, and what its stateFile holds.
type cluster struct {
	dir     string
	Version int `json:"version"`
	// Checkout is the source tree whose build the cluster runs.
	Checkout string `json:"checkout"`
	Spec     spec   `json:"spec"`
}

func cacheDir() string {
	dir := cmp.Or(os.Getenv("SKERRY_CACHE"), filepath.Join(os.Getenv("HOME"), ".cache/skerry"))
	if absolute, err := filepath.Abs(dir); err == nil {
		return absolute
	}
	return dir
}

var clusterNamePattern = regexp.MustCompile(`^[A-Za-z0-9][-_A-Za-z0-9]*$`)

// selectedCluster is the cluster that the environment names. It may not exist.
func selectedCluster() (*cluster, error) {
	name := cmp.Or(os.Getenv(clusterVariable), "default")
	if !clusterNamePattern.MatchString(name) {
		return nil, fmt.Errorf("%s is %q; use only letters, digits, hyphens and underscores", clusterVariable, name)
	}
	c := &cluster{dir: filepath.Join(cacheDir(), "clusters", name), Version: stateVersion}
	if longest := (node{c, maxNodes}).path(consoleSocket); len(longest) >= len(unix.RawSockaddrUnix{}.Path) {
		return nil, fmt.Errorf("%s is too long a path for unix sockets; shorten SKERRY_CACHE or %s", c.dir, clusterVariable)
	}
	return c, nil
}

// storedCluster is the selected cluster, whether or not it still runs.
func storedCluster() (*cluster, error) {
	c, err := selectedCluster()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(c.path(stateFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, c.notRunning()
	} else if err != nil {
		return nil, err
	}
	if json.Unmarshal(text, c) != nil || c.Version != stateVersion {
		return nil, fmt.Errorf("%s is damaged or from another version of Skerry; run 'skerry dev down', then 'skerry dev up'", c.path(stateFile))
	}
	return c, nil
}

func runningCluster() (*cluster, error) {
	c, err := storedCluster()
	if err == nil && c.supervisorPID() == 0 {
		return nil, c.notRunning()
	}
	return c, err
}

func (c *cluster) notRunning() error {
	return fmt.Errorf("cluster %q is not running; start it with 'skerry dev up'", filepath.Base(c.dir))
}

func (c *cluster) save() error {
	text, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(c.path(stateFile), text, 0o600)
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

// The supervisor holds a POSIX lock on this file for as long as it lives. The
// kernel names the holder, so no stale pid can ever be signalled.
const supervisorLock = "supervisor.lock"

func (c *cluster) supervisorPID() int {
	file, err := os.Open(c.path(supervisorLock))
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}

// claim takes a lock until the returned file is closed, or fails if another process has it.
func claim(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("another 'skerry dev up' is starting this cluster; wait for it (%w)", err)
	}
	return file, nil
}

// findTool prefers the pinned tools, and looks in the sbin folders that users' PATH lacks.
func findTool(name string) (string, error) {
	for _, candidate := range []string{filepath.Join(cacheDir(), "bin", name), name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; run 'make setup'", name)
}

// runTool runs a program to its end. If it fails, the error holds its output.
func runTool(name string, args ...string) error {
	path, err := findTool(name)
	if err != nil {
		return err
	}
	if output, err := exec.Command(path, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}
