package dev

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"strconv"
	"time"
)

// With --metrics, metrics-server runs beside the control plane. The API server passes requests on
// to it, and vouches for their users with a certificate of a second authority.
const (
	metricsProgram     = "build/metrics-server/metrics-server"
	frontProxyCAFile   = "front-proxy-ca.crt"
	frontProxyIdentity = "front-proxy.pem"
)

var metricsServer = netip.MustParseAddrPort("127.0.0.1:4443")

var aggregationArgs = []string{
	"--proxy-client-cert-file=" + frontProxyIdentity, "--proxy-client-key-file=" + frontProxyIdentity,
	"--requestheader-client-ca-file=" + frontProxyCAFile, "--requestheader-username-headers=X-Remote-User",
	"--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-",
}

func frontProxyFiles() (map[string][]byte, error) {
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	identity, err := ca.issue("front-proxy", "proxies")
	return map[string][]byte{frontProxyCAFile: ca.pem(), frontProxyIdentity: identity}, err
}

func (c *cluster) metricsServerArgs() []string {
	return []string{
		filepath.Join(c.Checkout, metricsProgram), "--kubeconfig=" + adminKubeconfig,
		"--authentication-kubeconfig=" + adminKubeconfig, "--authorization-kubeconfig=" + adminKubeconfig,
		// The API server publishes its authorities only some time after it begins to listen.
		"--authentication-skip-lookup", "--requestheader-client-ca-file=" + frontProxyCAFile,
		"--bind-address=" + metricsServer.Addr().String(), "--secure-port=" + strconv.Itoa(int(metricsServer.Port())),
		"--cert-dir=metrics-server", "--metric-resolution=15s",
		"--kubelet-certificate-authority=" + caFile, "--kubelet-preferred-address-types=InternalIP",
	}
}

// Only the cluster's own processes can listen on its loopback, so the certificate needs no check.
const metricsManifest = `apiVersion: v1
kind: Service
metadata: {name: metrics-server, namespace: kube-system}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  service: {name: metrics-server, namespace: kube-system, port: %d}
  insecureSkipTLSVerify: true
  groupPriorityMinimum: 100
  versionPriority: 100
`

func (c *cluster) registerMetrics(ctx context.Context) error {
	if err := c.create(ctx, "metrics-server.yaml", fmt.Appendf(nil, metricsManifest, metricsServer.Port())); err != nil {
		return err
	}
	return c.await(ctx, time.Second, func() error {
		_, err := c.output(ctx, "kubectl", "get", "--raw", "/apis/metrics.k8s.io/v1beta1/nodes")
		return err
	})
}
