package dev

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"skerry.io/skerry/distro/nodeconfig"
)

// The control plane's files, in the cluster's folder.
const (
	adminKubeconfig   = "admin.kubeconfig"
	caFile            = "ca.crt"
	apiServerIdentity = "apiserver.pem"
	tokenSigningKey   = "service-accounts.pem"
)

var (
	apiServer  = netip.AddrPortFrom(hostAddress, 6443)
	etcdServer = netip.MustParseAddrPort("127.0.0.1:2379")
)

func (c *cluster) prepareControlPlane() (*authority, error) {
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	files, err := frontProxyFiles()
	if err != nil {
		return nil, err
	}
	files[caFile], files[corefile] = ca.pem(), c.Spec.corefile()
	for _, identity := range []struct {
		file, user, group string
		addresses         []netip.Addr
	}{
		{adminKubeconfig, "admin", "system:masters", nil},
		{apiServerIdentity, "kube-apiserver", "system:masters", []netip.Addr{hostAddress, serviceNetwork.Addr().Next()}},
		{tokenSigningKey, "service-accounts", "signers", nil},
	} {
		if files[identity.file], err = ca.issue(identity.user, identity.group, identity.addresses...); err != nil {
			return nil, err
		}
	}
	files[adminKubeconfig] = ca.kubeconfig(files[adminKubeconfig])
	return ca, writeFiles(c.dir, files)
}

// kubeletDropIn adapts the kubelet to a slow machine with short-lived pods, whose
// images cannot be pulled again.
const kubeletDropIn = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
tlsCertFile: /var/config/kubelet.pem
tlsPrivateKeyFile: /var/config/kubelet.pem
syncFrequency: 10s
nodeStatusUpdateFrequency: 5s
imageGCHighThresholdPercent: 100
cpuManagerPolicy: %s
clusterDomain: %s
clusterDNS: [%s]
`

func (n node) kubeletFiles(ca *authority) (map[string][]byte, error) {
	identity, err := ca.issue("system:node:"+n.name(), "system:nodes", n.address())
	if err != nil {
		return nil, err
	}
	proxyIdentity, err := ca.issue("system:kube-proxy", "proxies")
	if err != nil {
		return nil, err
	}
	policy := n.cluster.Spec.CPUManagerPolicy
	dropIn := fmt.Appendf(nil, kubeletDropIn, policy, clusterDomain, dnsService)
	if policy == "static" {
		// The static policy needs some CPU time set aside for the system.
		// The policy rounds this up to one CPU. Reserving a whole one would leave a small node no room for
		// a pod with a CPU of its own beside the device plugin.
		dropIn = append(dropIn, "systemReserved: {cpu: 500m}\n"...)
	}
	return map[string][]byte{
		nodeconfig.ClusterCAFile:                   ca.pem(),
		nodeconfig.KubeconfigFile:                  ca.kubeconfig(identity),
		nodeconfig.ProxyKubeconfigFile:             ca.kubeconfig(proxyIdentity),
		nodeconfig.KubeletDropIns + "/10-dev.conf": dropIn,
		"kubelet.pem":                              identity,
	}, nil
}

// program is a part of the control plane. It starts once the address that it needs accepts connections.
type program struct {
	needs netip.AddrPort
	args  []string
}

// controlPlane lists the programs in starting order.
var controlPlane = []program{
	{args: []string{
		"etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap",
		"--listen-client-urls=http://" + etcdServer.String(), "--advertise-client-urls=http://" + etcdServer.String(),
		"--heartbeat-interval=200", "--election-timeout=1000",
	}},
	{etcdServer, append([]string{
		"kube-apiserver", "--etcd-servers=http://" + etcdServer.String(),
		"--bind-address=" + hostAddress.String(), "--advertise-address=" + hostAddress.String(),
		"--service-cluster-ip-range=" + serviceNetwork.String(),
		"--tls-cert-file=" + apiServerIdentity, "--tls-private-key-file=" + apiServerIdentity,
		"--client-ca-file=" + caFile, "--authorization-mode=Node,RBAC", "--allow-privileged",
		"--kubelet-client-certificate=" + apiServerIdentity, "--kubelet-client-key=" + apiServerIdentity,
		"--kubelet-certificate-authority=" + caFile, "--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + tokenSigningKey, "--service-account-signing-key-file=" + tokenSigningKey,
		"--enable-priority-and-fairness=false", "--profiling=false",
	}, aggregationArgs...)},
	{apiServer, []string{
		"kube-controller-manager", "--kubeconfig=" + adminKubeconfig, "--leader-elect=false", "--secure-port=0",
		"--root-ca-file=" + caFile, "--service-account-private-key-file=" + tokenSigningKey,
		"--flex-volume-plugin-dir=volume-plugins",
		// A busy emulated node is slow, not gone.
		"--node-monitor-grace-period=5m",
	}},
	{apiServer, []string{"kube-scheduler", "--kubeconfig=" + adminKubeconfig, "--leader-elect=false", "--secure-port=0"}},
	{apiServer, []string{"coredns", "-conf", corefile}},
}

func (s *supervisor) startControlPlane(c *cluster) error {
	programs := slices.Clone(controlPlane)
	if c.Spec.Metrics {
		programs = append(programs, program{apiServer, c.metricsServerArgs()})
	}
	for _, program := range programs {
		for program.needs.IsValid() && !listening(program.needs) && s.stopping.Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
		if _, err := s.start(c.dir, program.args); err != nil {
			return err
		}
	}
	return nil
}

func listening(address netip.AddrPort) bool {
	conn, err := net.DialTimeout("tcp", address.String(), time.Second)
	return err == nil && conn.Close() == nil
}
