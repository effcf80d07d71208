package pool

import (
	"encoding/binary"
	"fmt"
	"os"

	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/arch"
)

// ReadImage reads a co-kernel image, and checks that it is whole and fits this node.
func ReadImage(path string) ([]byte, error) {
	image, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the co-kernel: %w: reinstall Skerry on the node", err)
	}
	var header abi.ImageHeader
	if _, err := binary.Decode(image, binary.LittleEndian, &header); err != nil || header.Magic != abi.ImageMagic {
		return nil, fmt.Errorf("%s is not a co-kernel image: reinstall Skerry on the node", path)
	}
	if err := CheckVersion("the co-kernel "+path, uint64(header.ABIVersion)); err != nil {
		return nil, err
	}
	if header.Machine != arch.ELFMachine {
		return nil, fmt.Errorf("the co-kernel %s is for another architecture: install the one for this node", path)
	}
	if header.FileSize > uint64(len(image)) {
		return nil, fmt.Errorf("the co-kernel %s is truncated (%d of %d bytes): reinstall Skerry on the node", path, len(image), header.FileSize)
	}
	return image, nil
}
