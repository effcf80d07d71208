package pooltest

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/arch"
)

// ImageHeader returns the header of a co-kernel image that holds nothing else.
func ImageHeader() abi.ImageHeader {
	size := uint64(binary.Size(abi.ImageHeader{}))
	return abi.ImageHeader{Magic: abi.ImageMagic, ABIVersion: abi.ABIVersion, Machine: arch.ELFMachine, FileSize: size}
}

// WriteImage writes such an image.
func WriteImage(t *testing.T, path string, header abi.ImageHeader) {
	t.Helper()
	image, err := binary.Append(nil, binary.LittleEndian, header)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, image, 0o644))
}
