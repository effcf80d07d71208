package network

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSysctlPath(t *testing.T) {
	for key, want := range map[string]string{
		"net.core.somaxconn":              "/proc/sys/net/core/somaxconn",
		"net.ipv4.conf.eth0/5.rp_filter":  "/proc/sys/net/ipv4/conf/eth0.5/rp_filter",
		"net/ipv4/conf/eth0.5/forwarding": "/proc/sys/net/ipv4/conf/eth0.5/forwarding",
	} {
		path, isNetwork := sysctlPath(key)
		require.True(t, isNetwork, key)
		require.Equal(t, want, path)
	}
	for _, key := range []string{"kernel.shmmax", "network.x", "net/../kernel/panic"} {
		_, isNetwork := sysctlPath(key)
		require.False(t, isNetwork, key)
	}
}
