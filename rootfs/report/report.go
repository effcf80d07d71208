// Package report is what a secure guest proves about itself, and how another machine checks that.
// docs/hafnium.md describes the format.
package report

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"skerry.io/skerry/rootfs/policy"
	"skerry.io/skerry/rootfs/verity"
	"skerry.io/skerry/runtime-shim/abi"
)

// Version is that of reports, and of measurements.
const Version = 1

// Hex is bytes that JSON holds as hexadecimal digits.
type Hex []byte

// MarshalText gives the digits.
func (h Hex) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

// UnmarshalText reads them.
func (h *Hex) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// Report holds all that the signature covers, so that a mismatch can be named.
type Report struct {
	Version int `json:"version"`
	Claim
	Events []Event `json:"events"`
	// Kernel is a digest, and DeviceTree the whole blob.
	Kernel         Hex    `json:"kernel"`
	DeviceTree     []byte `json:"deviceTree"`
	PlatformKey    Hex    `json:"platformKey"`
	DevelopmentKey bool   `json:"developmentKey"`
	Signature      Hex    `json:"signature"`
}

// Claim is a container's part of a report. The agent gives its name, and the container the rest.
type Claim struct {
	Container string `json:"container"`
	Nonce     string `json:"nonce"`
	Key       string `json:"key"`
}

// MaxClaim bounds the nonce and the key together, in bytes.
const MaxClaim = 16 << 10

// Check refuses what JSON would change, or what would prove nothing.
func (c Claim) Check() error {
	switch {
	case c.Nonce == "":
		return errors.New("the nonce is empty: use the one that the verifier has chosen")
	case len(c.Nonce)+len(c.Key) > MaxClaim:
		return fmt.Errorf("the nonce and the key have over %d bytes: give a digest of the key", MaxClaim)
	case !utf8.ValidString(c.Nonce) || !utf8.ValidString(c.Key):
		return errors.New("the nonce or the key is not text: encode it, in base64 for instance")
	}
	return nil
}

// Digest is what the monitor signs of a claim.
func (c Claim) Digest() [sha256.Size]byte {
	return sha256.Sum256(slices.Concat(sum(c.Container), sum(c.Nonce), sum(c.Key)))
}

func sum[Data ~string | []byte](data Data) []byte {
	digest := sha256.Sum256([]byte(data))
	return digest[:]
}

// Event is a line whose digest extends the guest's register. The first is Unrestricted, or names a policy.
type Event string

// Unrestricted says that the node chooses what runs.
const Unrestricted Event = "unrestricted"

// PolicyEvent says that the guest enforces a policy.
func PolicyEvent(digest policy.Digest) Event { return Event(fmt.Sprintf("policy %x", digest)) }

// ContainerEvent precedes the first start of a container.
func ContainerEvent(name string, root verity.Root) Event {
	return Event(fmt.Sprintf("container %s %s", name, root))
}

// Digest is what extends the register.
func (e Event) Digest() [sha256.Size]byte { return sha256.Sum256([]byte(e)) }

func (r *Report) isSigned() bool {
	return len(r.PlatformKey) == ed25519.PublicKeySize && ed25519.Verify([]byte(r.PlatformKey), r.message(), r.Signature)
}

// message is that of abi.SecureSign.
func (r *Report) message() []byte {
	var flags uint64
	if r.DevelopmentKey {
		flags = abi.ReportDevelopmentKey
	}
	register := make([]byte, sha256.Size)
	for _, event := range r.Events {
		register = sum(append(register, sum(event)...))
	}
	header := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, abi.ReportMagic), flags)
	claim := r.Digest()
	return slices.Concat(header, r.Kernel, sum(r.DeviceTree), register, claim[:])
}

// Measurement is what a release's secure guests boot. The command line has the hash of their root.
type Measurement struct {
	Version     int    `json:"version"`
	Kernel      Hex    `json:"kernel"`
	CommandLine string `json:"commandLine"`
}
