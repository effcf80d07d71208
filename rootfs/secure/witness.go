package secure

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"sync"

	"skerry.io/skerry/rootfs/report"
	"skerry.io/skerry/runtime-shim/abi"
	"skerry.io/skerry/runtime-shim/ioctl"
)

// Witness keeps the events that the monitor's register sums up, and has reports signed.
type Witness struct {
	monitor func(*abi.SecureCall) error
	tree    []byte

	mu     sync.Mutex
	events []report.Event
}

// OpenWitness needs attest.ko.
func OpenWitness() (*Witness, error) {
	tree, err := os.ReadFile("/sys/firmware/fdt")
	if err != nil {
		return nil, err
	}
	device, err := os.Open("/dev/skerry-attest")
	if err != nil {
		return nil, err
	}
	return &Witness{tree: tree, monitor: func(call *abi.SecureCall) error {
		_, err := ioctl.Call(device, abi.IoctlSecureCall, call)
		return err
	}}, nil
}

// call returns the registers from x1 on.
func (w *Witness) call(function uint64, digest [sha256.Size]byte) ([]byte, error) {
	call := abi.SecureCall{X: [14]uint64{function}}
	for i := range len(digest) / 8 {
		call.X[1+i] = binary.LittleEndian.Uint64(digest[8*i:])
	}
	if err := w.monitor(&call); err != nil {
		return nil, fmt.Errorf("the monitor has refused the call %#x: %w", function, err)
	}
	return binary.Append(nil, binary.LittleEndian, call.X[1:])
}

// record takes each event once, so a container that keeps failing does not fill the reports.
func (w *Witness) record(event report.Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Contains(w.events, event) {
		return nil
	}
	if _, err := w.call(abi.SecureExtend, event.Digest()); err != nil {
		return err
	}
	w.events = append(w.events, event)
	return nil
}

func (w *Witness) report(claim report.Claim) (*report.Report, error) {
	if err := claim.Check(); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	platform, err := w.call(abi.SecureDescribe, [sha256.Size]byte{})
	if err != nil {
		return nil, err
	}
	signed, err := w.call(abi.SecureSign, claim.Digest())
	if err != nil {
		return nil, err
	}
	return &report.Report{
		Version: report.Version, Claim: claim, Events: slices.Clone(w.events), DeviceTree: w.tree,
		Kernel: platform[:32], PlatformKey: platform[64:96], DevelopmentKey: platform[96]&abi.ReportDevelopmentKey != 0,
		Signature: signed[32:96],
	}, nil
}
