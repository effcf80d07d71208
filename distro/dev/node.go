package dev

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"skerry.io/skerry/distro/nodeconfig"
)

// The files in a node's folder.
const (
	consoleLog    = "console.log"
	consoleSocket = "console.sock"
	doorSocket    = "door.sock"
	qmpSocket     = "qmp.sock"
	gdbSocket     = "gdb.sock"
	stateDisk     = "state.img"
	// platformKey is the seed of the key with which the monitor signs reports.
	platformKey = "platform.key"
	// seedDir is what the state disk holds at first.
	seedDir = "seed"
)

// stateDiskSize is an upper bound: the file is sparse.
const stateDiskSize = "32G"

type node struct {
	cluster *cluster
	number  int
}

func (c *cluster) nodes() []node {
	nodes := make([]node, c.Spec.Nodes)
	for i := range nodes {
		nodes[i] = node{c, i + 1}
	}
	return nodes
}

func (c *cluster) node(number int) (node, error) {
	if number < 1 || number > c.Spec.Nodes {
		return node{}, fmt.Errorf("there is no node %d; give 1 to %d", number, c.Spec.Nodes)
	}
	return node{c, number}, nil
}

func (n node) name() string { return fmt.Sprintf("node%d", n.number) }

func (n node) archName() string {
	arches := n.cluster.Spec.Arches
	return arches[(n.number-1)%len(arches)]
}

func (n node) arch() architecture { return architectures[n.archName()] }

func (n node) built(name string) string {
	return filepath.Join(n.cluster.Checkout, "build", n.archName(), name)
}

func (n node) path(name string) string { return filepath.Join(n.cluster.dir, n.name(), name) }

func (n node) configPath(name string) string {
	return filepath.Join(n.path(seedDir), nodeconfig.Dir, name)
}

func (n node) config() nodeconfig.Config {
	s := n.cluster.Spec
	config := nodeconfig.Config{
		Version:  nodeconfig.Version,
		Hostname: n.name(),
		Network: nodeconfig.Network{
			Address: netip.PrefixFrom(n.address(), nodeNetwork.Bits()),
			Gateway: hostAddress,
			// Nothing answers there, so look-ups fail at once. Without a name
			// server, nerdctl would choose public ones.
			Nameservers: []netip.Addr{hostAddress},
		},
		Pool: s.Pool,
	}
	if s.Online {
		config.Network.Gateway = uplinkGateway
		config.Network.Nameservers = []netip.Addr{uplinkResolver}
	}
	if s.Kubernetes {
		config.Kubernetes = &nodeconfig.Kubernetes{PodCIDR: n.podCIDR(), ClusterCIDR: podNetwork}
		// An address that kube-proxy does not know must not leave through the uplink.
		config.Network.Routes = []nodeconfig.Route{{To: serviceNetwork, Via: hostAddress}}
		for _, peer := range n.cluster.nodes() {
			if peer != n {
				config.Network.Routes = append(config.Network.Routes, nodeconfig.Route{To: peer.podCIDR(), Via: peer.address()})
			}
		}
	}
	return config
}

// prepare writes the node's state disk. Without Kubernetes, ca is nil.
func (n node) prepare(ca *authority) error {
	config, err := yaml.Marshal(n.config())
	if err != nil {
		return err
	}
	files := map[string][]byte{
		nodeconfig.NodeFile:      config,
		nodeconfig.DoorTokenFile: []byte(rand.Text()),
	}
	if ca != nil {
		kubeletFiles, err := n.kubeletFiles(ca)
		if err != nil {
			return err
		}
		maps.Copy(files, kubeletFiles)
	}
	if err := writeFiles(n.configPath(""), files); err != nil {
		return err
	}
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // It never fails.
	if err := os.WriteFile(n.path(platformKey), seed, 0o600); err != nil {
		return err
	}
	// The disk never outlives its QEMU, so a journal would only cost time.
	return runTool("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-E", "root_owner=0:0,assume_storage_prezeroed=1",
		"-d", n.path(seedDir), n.path(stateDisk), stateDiskSize)
}

func writeFiles(dir string, files map[string][]byte) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}
