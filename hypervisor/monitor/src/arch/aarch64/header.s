// One header for two kinds of loader: an arm64 Image, and a PE/COFF application for UEFI.
// join.sh adds Linux's size to the fields marked +, at offsets that it knows.

.section .header, "ax"
.global image_start
image_start:
    ccmp x18, #0, #0xd, pl          // Harmless, and its first bytes are "MZ".
    b direct_entry
    .quad 0                         // The offset from a 2 MiB boundary.
    .quad {direct_size}             // The memory that the loader leaves to us.
    .quad 0b1000                    // Little-endian, any page size, anywhere in memory.
    .quad 0, 0, 0
    .ascii "ARM\x64"
    .long .Lpe - image_start

.Lpe:
    .ascii "PE\0\0"
    .short 0xaa64, 3                // The machine, and the number of sections.
    .long 0, 0, 0                   // No time stamp or symbols.
    .short .Lsections - .Loptional
    .short 0x0206                   // Executable, without line numbers or debug data.
.Loptional:
    .short 0x020b, 0                // PE32+.
    .long code_size, data_size, 0
    .long .Lefi_entry - image_start
    .long 4096                      // Where the code starts.
    .quad 0                         // The preferred address.
    .long 4096, 4096                // The alignment in memory and in the file.
    .short 0, 0, 0, 0, 0, 0         // Versions.
    .long 0
    .long {linux_offset}            // + The size in memory.
    .long 4096, 0                   // The size of the headers, and no checksum.
    .short 10, 0                    // A UEFI application.
    .quad 0, 0, 0, 0                // The stack and heap are the firmware's.
    .long 0, 6                      // Six empty directories, so that a signature has its place.
    .fill 6, 8, 0

.macro pe_section name, start, size, flags
0:  .ascii "\name"
    .org 0b + 8
    .long \size, \start, \size, \start, 0, 0, 0, \flags
.endm
.Lsections:
    pe_section .text, 4096, code_size, 0x60000020
    pe_section .data, code_end_offset, data_size, 0xc0000040
    pe_section .linux, {linux_offset}, 0, 0x40000040    // + Both sizes.
.global linux_length
.set linux_length, .Lsections + 2 * 40 + 8

    .balign 4096
.Lefi_entry:
    b efi_entry
