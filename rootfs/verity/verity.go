// Package verity names an image that dm-verity checks: blocks of data, and right after them their tree
// of SHA-256 hashes, with a salt of zeros.
package verity

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// BlockSize is that of data and of hashes.
const BlockSize = 4096

const (
	sectorSize = 512
	maxBlocks  = 1 << 32
)

// Root identifies an image's data. The hash alone would not: a level of the tree could pass for the data.
type Root struct {
	Hash   [sha256.Size]byte
	Blocks uint64
}

// String gives the form HASH:BLOCKS.
func (r Root) String() string { return fmt.Sprintf("%x:%d", r.Hash, r.Blocks) }

// MarshalText gives the form of String.
func (r Root) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText undoes String.
func (r *Root) UnmarshalText(text []byte) error {
	digits, count, _ := strings.Cut(string(text), ":")
	hash, hashErr := hex.DecodeString(digits)
	blocks, countErr := strconv.ParseUint(count, 10, 64)
	if hashErr != nil || len(hash) != sha256.Size || countErr != nil || blocks == 0 || blocks > maxBlocks {
		return fmt.Errorf("the root %.80q is not 64 hexadecimal digits, a colon and a number of blocks", text)
	}
	*r = Root{[sha256.Size]byte(hash), blocks}
	return nil
}

// Sectors is the length of the device mapper's target.
func (r Root) Sectors() uint64 { return r.Blocks * (BlockSize / sectorSize) }

// Parameters are those of the target, for the image on a block device.
func (r Root) Parameters(device string) string {
	var salt [sha256.Size]byte
	return fmt.Sprintf("1 %[1]s %[1]s %[2]d %[2]d %[3]d %[3]d sha256 %[4]x %[5]x", device, BlockSize, r.Blocks, r.Hash, salt)
}
