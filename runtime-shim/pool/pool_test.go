package pool_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/pool"
	"skerry.io/skerry/runtime-shim/pool/pooltest"
)

func TestOpenExplainsAMissingModule(t *testing.T) {
	path := filepath.Join(t.TempDir(), "skerry")
	_, err := pool.Open(path)
	require.ErrorContains(t, err, "skerry.ko is not loaded")
	require.ErrorContains(t, err, "insmod")

	require.NoError(t, os.WriteFile(path, nil, 0o600))
	_, err = pool.Open(path)
	require.ErrorContains(t, err, "is not the device of skerry.ko")
}

func TestReadImageRefusesWhatCannotBoot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cokernel.img")
	for want, damage := range map[string]func(*abi.ImageHeader){
		"not a co-kernel image": func(h *abi.ImageHeader) { h.Magic++ },
		"has ABI version 999":   func(h *abi.ImageHeader) { h.ABIVersion = 999 },
		"another architecture":  func(h *abi.ImageHeader) { h.Machine++ },
		"is truncated":          func(h *abi.ImageHeader) { h.FileSize++ },
	} {
		header := pooltest.ImageHeader()
		damage(&header)
		pooltest.WriteImage(t, path, header)
		_, err := pool.ReadImage(path)
		require.ErrorContains(t, err, want)
	}
	pooltest.WriteImage(t, path, pooltest.ImageHeader())
	_, err := pool.ReadImage(path)
	require.NoError(t, err)
}
