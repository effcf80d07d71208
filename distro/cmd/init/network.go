package main

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/distro/nodeconfig"
)

const podNetworkTemplate = `{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [
    {
      "type": "bridge",
      "bridge": "pods0",
      "isDefaultGateway": true,
      "hairpinMode": true,
      "ipam": {"type": "host-local", "dataDir": "/run/cni/networks", "ranges": [[{"subnet": %q}]]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

func (n *node) setUpNetwork() error {
	if err := unix.Sethostname([]byte(n.config.Hostname)); err != nil {
		return err
	}
	for _, command := range networkCommands(n.config) {
		if err := n.children.run(strings.Fields(command)...); err != nil {
			return err
		}
	}
	return writeFiles(networkFiles(n.config))
}

func networkCommands(config *nodeconfig.Config) []string {
	network := config.Network
	commands := []string{
		"/bin/ip link set lo up",
		"/bin/ip link set eth0 up",
		fmt.Sprintf("/bin/ip address add %s dev eth0", network.Address),
	}
	if network.Gateway.IsValid() {
		commands = append(commands, fmt.Sprintf("/bin/ip route add default via %s", network.Gateway))
	}
	for _, route := range network.Routes {
		commands = append(commands, fmt.Sprintf("/bin/ip route add %s via %s", route.To.Masked(), route.Via))
	}
	if k := config.Kubernetes; k != nil {
		// One rule for the node, in place of the bridge plugin's rules for each pod.
		commands = append(commands, fmt.Sprintf(
			"/usr/sbin/iptables -t nat -A POSTROUTING -s %s ! -d %s -j MASQUERADE", k.PodCIDR, k.ClusterCIDR))
	}
	return commands
}

func networkFiles(config *nodeconfig.Config) map[string]string {
	var resolver strings.Builder
	for _, server := range config.Network.Nameservers {
		fmt.Fprintf(&resolver, "nameserver %s\n", server)
	}
	files := map[string]string{
		"/etc/hostname":    config.Hostname + "\n",
		"/etc/hosts":       fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", config.Network.Address.Addr(), config.Hostname),
		"/etc/resolv.conf": resolver.String(),
	}
	if k := config.Kubernetes; k != nil {
		files["/etc/cni/net.d/10-pods.conflist"] = fmt.Sprintf(podNetworkTemplate, k.PodCIDR.Masked())
	}
	return files
}
