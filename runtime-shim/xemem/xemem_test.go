package xemem

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"skerry.io/skerry/runtime-shim/abi"
)

func TestWhatIsNotTheDeviceIsExplained(t *testing.T) {
	path := filepath.Join(t.TempDir(), "xpmem")
	_, err := Open(path)
	require.ErrorContains(t, err, "xemem.ko is not loaded")

	require.NoError(t, os.WriteFile(path, nil, 0o600))
	device, err := Open(path)
	require.NoError(t, err)
	defer device.Close()
	_, err = device.State()
	require.ErrorContains(t, err, "must be the device of "+ModulePath)
	require.ErrorContains(t, device.Admit(1, "id", strings.Repeat("g", abi.XememGroupSize-1)), "must be the device of")
	require.ErrorContains(t, device.Admit(1, "id", strings.Repeat("g", abi.XememGroupSize)), "longer than 191 bytes")
}
