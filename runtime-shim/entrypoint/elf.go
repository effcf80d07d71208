package entrypoint

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/runtime-shim/arch"
)

var (
	errTruncated = errors.New("is truncated: rebuild the image, or pull it again")
	errMalformed = errors.New("is not a valid ELF executable: rebuild it")
)

// checkELF returns the program's loader, if it has one. It reads only what loading needs:
// elf.NewFile would also reject damaged sections, which Linux ignores.
func checkELF(file *os.File, head []byte) (loader string, err error) {
	var header elf.Header64
	if _, err := binary.Decode(head, binary.LittleEndian, &header); err != nil {
		return "", errTruncated
	}
	if err := checkHeader(&header); err != nil {
		return "", err
	}
	stat, err := file.Stat()
	if err != nil {
		return "", err
	}
	size := uint64(stat.Size())
	segments := make([]elf.Prog64, header.Phnum)
	if header.Phoff > size || binary.Read(io.NewSectionReader(file, int64(header.Phoff), stat.Size()), binary.LittleEndian, segments) != nil {
		return "", errTruncated
	}
	for _, segment := range segments {
		kind := elf.ProgType(segment.Type)
		if (kind != elf.PT_LOAD && kind != elf.PT_INTERP) || segment.Filesz == 0 {
			continue
		}
		if segment.Off > size || segment.Filesz > size-segment.Off {
			return "", errTruncated
		}
		if kind == elf.PT_INTERP && loader == "" {
			name := make([]byte, min(segment.Filesz, unix.PathMax))
			if _, err := file.ReadAt(name, int64(segment.Off)); err != nil {
				return "", errTruncated
			}
			loader = unix.ByteSliceToString(name)
		}
	}
	return loader, nil
}

func checkHeader(header *elf.Header64) error {
	class, order := elf.Class(header.Ident[elf.EI_CLASS]), elf.Data(header.Ident[elf.EI_DATA])
	if header.Machine != arch.ELFMachine || class != elf.ELFCLASS64 || order != elf.ELFDATA2LSB {
		return fmt.Errorf("is built for another architecture (%v, %v): use an image for linux/%s", elf.Machine(header.Machine), class, runtime.GOARCH)
	}
	kind := elf.Type(header.Type)
	if (kind != elf.ET_EXEC && kind != elf.ET_DYN) || header.Phnum == 0 || int(header.Phentsize) != binary.Size(elf.Prog64{}) {
		return errMalformed
	}
	return nil
}
