// Package nodeconfig defines what a node reads from its state disk at boot.
package nodeconfig

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"sigs.k8s.io/yaml"
)

// Version is the format version that this build reads and writes.
const Version = 1

// Dir is the configuration folder on the state disk, which is mounted on /var.
const Dir = "config"

// The files in Dir.
const (
	NodeFile       = "node.yaml"
	DoorTokenFile  = "door.token"
	KubeconfigFile = "kubelet.kubeconfig"
	ClusterCAFile  = "ca.crt"
	KubeletDropIns = "kubelet.conf.d"
	// ProxyKubeconfigFile is absent where the cluster brings its own way to serve Services.
	ProxyKubeconfigFile = "kube-proxy.kubeconfig"
)

// Init ends the boot with one of these lines on the console.
const (
	ReadyMessage  = "the node is ready"
	FailedMessage = "boot failed"
)

// BlockSize is the unit in which the pool takes memory.
const BlockSize Size = 128 << 20

// Config is the content of NodeFile.
type Config struct {
	Version  int     `json:"version"`
	Hostname string  `json:"hostname"`
	Network  Network `json:"network"`
	Pool     Pool    `json:"pool"`
	// Kubernetes is nil on a node that runs no kubelet.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
}

// Network configures the node's first interface.
type Network struct {
	Address     netip.Prefix `json:"address"`
	Gateway     netip.Addr   `json:"gateway,omitzero"`
	Routes      []Route      `json:"routes,omitempty"`
	Nameservers []netip.Addr `json:"nameservers,omitempty"`
}

// Route is a static route.
type Route struct {
	To  netip.Prefix `json:"to"`
	Via netip.Addr   `json:"via"`
}

// Pool is what the node takes from Linux. The zero value takes nothing.
type Pool struct {
	Cores  int  `json:"cores"`
	Memory Size `json:"memory"`
}

// Kubernetes holds the addresses of this node's pods and of all pods.
type Kubernetes struct {
	PodCIDR     netip.Prefix `json:"podCIDR"`
	ClusterCIDR netip.Prefix `json:"clusterCIDR"`
}

// Size is a number of bytes, written as in "512MiB", "2Gi" or "2g".
type Size int64

// ParseSize reads a size. All suffixes are powers of 1024.
func ParseSize(text string) (Size, error) {
	spelled := text
	if strings.HasSuffix(spelled, "i") {
		spelled += "B"
	}
	bytes, err := units.RAMInBytes(spelled)
	if err != nil || bytes < 0 {
		return 0, fmt.Errorf("%q is not a size; write it like 512MiB or 2GiB", text)
	}
	return Size(bytes), nil
}

func (s Size) String() string {
	if s != 0 && s%units.MiB == 0 {
		return fmt.Sprintf("%dMiB", s/units.MiB)
	}
	return strconv.FormatInt(int64(s), 10)
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalJSON accepts a string or a bare number of bytes.
func (s *Size) UnmarshalJSON(text []byte) (err error) {
	*s, err = ParseSize(strings.Trim(string(text), `"`))
	return err
}

// Load reads and checks a configuration file.
func Load(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	config, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// Parse decodes and checks a configuration.
func Parse(text []byte) (*Config, error) {
	// The version comes first: another version's fields are not mistakes.
	var header struct {
		Version int `json:"version"`
	}
	if err := yaml.Unmarshal(text, &header); err != nil {
		return nil, err
	}
	if header.Version != Version {
		return nil, fmt.Errorf("the format version is %d, and this node needs \"version: %d\"", header.Version, Version)
	}
	var config Config
	if err := yaml.UnmarshalStrict(text, &config); err != nil {
		return nil, err
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	return &config, nil
}

var hostnamePattern = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?$`)

func (c *Config) check() error {
	if !hostnamePattern.MatchString(c.Hostname) {
		return fmt.Errorf("hostname %q is not valid; use up to 63 lower-case letters, digits, dots and hyphens", c.Hostname)
	}
	return errors.Join(c.Network.check(), c.Pool.Check(), c.Kubernetes.check())
}

func (n Network) check() error {
	if !n.Address.Addr().Is4() {
		return errors.New("network.address needs an IPv4 address and its prefix length, like 10.0.0.11/24")
	}
	if n.Gateway.IsValid() && !n.Address.Contains(n.Gateway) {
		return fmt.Errorf("network.gateway %s must be inside %s", n.Gateway, n.Address.Masked())
	}
	for i, route := range n.Routes {
		if !route.To.IsValid() || !n.Address.Contains(route.Via) {
			return fmt.Errorf("network.routes[%d] needs a prefix in \"to\", and an address inside %s in \"via\"", i, n.Address.Masked())
		}
	}
	return nil
}

// Check reports a pool that no machine could provide.
func (p Pool) Check() error {
	switch {
	case p.Cores < 0:
		return fmt.Errorf("the pool cannot have %d cores; give 0 or more", p.Cores)
	case (p.Cores == 0) != (p.Memory == 0):
		return fmt.Errorf("a pool of %d cores and %s of memory can run nothing; give both, or 0 for both", p.Cores, p.Memory)
	case p.Memory%BlockSize != 0:
		return fmt.Errorf("the pool's memory is %s; give a multiple of %s", p.Memory, BlockSize)
	}
	return nil
}

func (k *Kubernetes) check() error {
	if k == nil {
		return nil
	}
	if !k.ClusterCIDR.Contains(k.PodCIDR.Addr()) || k.PodCIDR.Bits() < k.ClusterCIDR.Bits() {
		return errors.New("kubernetes.podCIDR must lie inside kubernetes.clusterCIDR, like 10.244.1.0/24 in 10.244.0.0/16")
	}
	return nil
}
