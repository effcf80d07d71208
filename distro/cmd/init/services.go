package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"skerry.io/skerry/distro/nodeconfig"
)

const (
	doorProgram      = "/usr/sbin/skerry-door"
	containerdSocket = "/run/containerd/containerd.sock"
	pauseImage       = "/usr/share/skerry/pause.tar"
)

// openDoor starts what only a development image has: the door, and a shell on the console.
func (n *node) openDoor() error {
	if _, err := os.Stat(doorProgram); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	n.children.keepRunning("/var/log/door.log", doorProgram, configPath(nodeconfig.DoorTokenFile))
	// The shell waits for Enter, to keep its prompt out of the boot messages.
	n.children.keepRunning("/dev/console", "/bin/cttyhack", "/bin/sh", "-c", "read -r _; sh; true")
	return nil
}

func (n *node) startContainerd() error {
	const log, patience = "/var/log/containerd.log", 2 * time.Minute
	n.children.keepRunning(log, "/usr/bin/containerd")
	for start := time.Now(); time.Since(start) < patience; time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("unix", containerdSocket); err == nil {
			return conn.Close()
		}
	}
	return fmt.Errorf("it did not answer within %s; see %s", patience, log)
}

func (n *node) startKubelet() error {
	if n.config.Kubernetes == nil {
		return nil
	}
	dropIns := configPath(nodeconfig.KubeletDropIns)
	if err := os.MkdirAll(dropIns, 0o755); err != nil {
		return err
	}
	for _, needed := range []string{nodeconfig.KubeconfigFile, nodeconfig.ClusterCAFile} {
		if _, err := os.Stat(configPath(needed)); err != nil {
			return fmt.Errorf("%w; add it, or remove \"kubernetes\" from %s", err, nodeconfig.NodeFile)
		}
	}
	if err := n.children.run("/usr/bin/ctr", "--namespace", "k8s.io", "images", "import", "--local", pauseImage); err != nil {
		return err
	}
	n.children.keepRunning("/var/log/kubelet.log", "/usr/bin/kubelet",
		"--config", "/etc/kubernetes/kubelet.yaml",
		"--config-dir", dropIns,
		"--kubeconfig", configPath(nodeconfig.KubeconfigFile),
		// Where its cAdvisor reaches containerd, the kubelet prefers the figures of a container's cgroup
		// to the runtime's, and so would leave out the enclave.
		"--containerd", os.DevNull,
		"--node-ip", n.config.Network.Address.Addr().String())
	return nil
}

func (n *node) startKubeProxy() error {
	kubeconfig := configPath(nodeconfig.ProxyKubeconfigFile)
	if _, err := os.Stat(kubeconfig); n.config.Kubernetes == nil || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	n.children.keepRunning("/var/log/kube-proxy.log", "/usr/bin/kube-proxy",
		"--kubeconfig", kubeconfig,
		"--proxy-mode", "iptables",
		"--cluster-cidr", n.config.Kubernetes.ClusterCIDR.Masked().String())
	return nil
}
