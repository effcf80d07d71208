/* The image is linked at 0, so a relocation's offset and addend are both relative to its start. */
ENTRY(image_start)

SECTIONS
{
    . = 0;
    .text : { KEEP(*(.header)) *(.text .text.*) . = ALIGN(4096); }
    /* Constants hold relocations, so they lie in the part that UEFI maps writable. */
    .rodata : { code_end = .; *(.rodata .rodata.*) }
    .rela.dyn : ALIGN(8) { relocations_start = .; *(.rela .rela.*) relocations_end = .; }
    .data : { *(.data .data.* .got .got.*) }
    /* join.sh pads the file with zeros, so nothing needs to clear this. */
    .bss : ALIGN(16) { *(.bss .bss.*) . = ALIGN(4096); image_end = .; }
    /DISCARD/ : { *(.eh_frame* .dynsym .dynstr .dynamic .hash .gnu.hash .interp .note*) }
}

code_size = ABSOLUTE(code_end) - 4096;
data_size = 2M - ABSOLUTE(code_end);
code_end_offset = ABSOLUTE(code_end);
ASSERT(image_end <= 1M, "the image runs into the stacks: see layout.rs")
