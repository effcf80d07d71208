package dev

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"
)

// CoreDNS runs beside the control plane, where it costs no emulated CPU. Pods reach it through the
// Service kube-dns, and so through kube-proxy.
const (
	clusterDomain = "cluster.local"
	corefile      = "Corefile"
)

var (
	dnsService = netip.MustParseAddr("10.96.0.10")
	dnsServer  = netip.AddrPortFrom(hostAddress, 1053)
)

const corefileTemplate = `%[1]s:%[3]d %[4]s:%[3]d %[5]s:%[3]d {
	bind %[2]s
	errors
	kubernetes {
		kubeconfig %[6]s skerry-dev
		pods insecure
	}
}
.:%[3]d {
	bind %[2]s
	errors
	%[7]s
}
`

func (s *spec) corefile() []byte {
	otherNames := "template ANY ANY {\n\t\trcode NXDOMAIN\n\t}"
	if s.Online {
		otherNames = "forward . " + uplinkResolver.String()
	}
	return fmt.Appendf(nil, corefileTemplate,
		clusterDomain, dnsServer.Addr(), dnsServer.Port(), podNetwork, serviceNetwork, adminKubeconfig, otherNames)
}

const dnsManifest = `apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  clusterIP: %[1]s
  ports: [{name: dns, protocol: UDP, port: 53}, {name: dns-tcp, protocol: TCP, port: 53}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kube-dns, namespace: kube-system, labels: {kubernetes.io/service-name: kube-dns}}
addressType: IPv4
endpoints: [{addresses: [%[2]s]}]
ports: [{name: dns, protocol: UDP, port: %[3]d}, {name: dns-tcp, protocol: TCP, port: %[3]d}]
`

func (c *cluster) createDNSService(ctx context.Context) error {
	return c.create(ctx, "kube-dns.yaml", fmt.Appendf(nil, dnsManifest, dnsService, dnsServer.Addr(), dnsServer.Port()))
}

// awaitServices has each node look a name up, which takes both its kube-proxy and CoreDNS.
func (c *cluster) awaitServices(ctx context.Context) error {
	for _, n := range c.nodes() {
		err := c.await(ctx, 200*time.Millisecond, func() error {
			return n.run(ctx, strings.NewReader(""), io.Discard,
				"nslookup", "-type=a", "-timeout=1", "kubernetes.default.svc."+clusterDomain, dnsService.String())
		})
		if err != nil {
			return fmt.Errorf("%s cannot use the Service kube-dns: %w", n.name(), err)
		}
	}
	return nil
}
