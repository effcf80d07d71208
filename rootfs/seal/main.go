// Command seal adds the tree of hashes to an arm64 guest's root, and writes the release's measurement.
package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"skerry.io/skerry/rootfs/report"
	"skerry.io/skerry/runtime-shim/rootimage"
)

// commandLine leaves the guest no console, which the node would read. The agent finds skerry_secure in its environment.
// Linux copies a buffer's old bytes to the window even for a read, so freed memory must be cleared before its next use.
const commandLine = `dm-mod.waitfor=/dev/vda dm-mod.create="root,,,ro,0 %d verity %s" root=/dev/dm-0 ro rootfstype=squashfs ` +
	"init=/sbin/agent quiet panic=-1 printk.devkmsg=on swiotlb=noforce init_on_alloc=1 console=null arm64.nomte skerry_secure=1"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: seal KERNEL ROOT MEASUREMENT")
	}
	if err := seal(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func seal(kernel, root, out string) error {
	digest, err := measure(kernel)
	if err != nil {
		return err
	}
	image, err := os.OpenFile(root, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	sealed, err := rootimage.AppendHashes(image)
	if err = errors.Join(err, image.Close()); err != nil {
		return err
	}
	line := fmt.Sprintf(commandLine, sealed.Sectors(), sealed.Parameters("/dev/vda"))
	text, err := json.MarshalIndent(report.Measurement{Version: report.Version, Kernel: digest, CommandLine: line}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(out, append(text, '\n'), 0o644)
}

// measure does as the monitor does: it takes the kernel's size in memory, which ends with zeros, from its header.
func measure(path string) ([]byte, error) {
	const sizeOffset, magicOffset, magic = 16, 56, "ARM\x64"
	kernel, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(kernel) < magicOffset+len(magic) || string(kernel[magicOffset:][:len(magic)]) != magic {
		return nil, fmt.Errorf("%s is not an uncompressed arm64 Image", path)
	}
	loaded := make([]byte, binary.LittleEndian.Uint64(kernel[sizeOffset:]))
	copy(loaded, kernel)
	digest := sha256.Sum256(loaded)
	return digest[:], nil
}
