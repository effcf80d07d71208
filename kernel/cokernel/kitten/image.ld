/* The address is the architecture's IMAGE_MAP plus the ABI's IMAGE_OFFSET. */
ENTRY(image_start)

SECTIONS {
    . = 0xffffffff80080000;
    image_start = .;
    .text : {
        KEEP(*(.text.boot))
        /* The path of a local system call lies in one page. */
        . = ALIGN(4096);
        *(.text.user_mode) *(.text.*Caller7compute*)
        *(.text .text.*)
    }

    . = ALIGN(4096);
    text_end = .;
    .rodata : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.plt) }
    /* build.sh fills in the names of the functions. */
    .names : { names_start = .; BYTE(0); . = 96K; names_end = .; }

    . = ALIGN(4096);
    read_only_end = .;
    .data : { *(.data .data.*) }
    image_file_size = ABSOLUTE(.) - ABSOLUTE(image_start);

    .bss : { *(.bss .bss.*) }
    . = ALIGN(4096);
    image_end = .;
    image_memory_size = ABSOLUTE(.) - ABSOLUTE(image_start);

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .note.* .comment) }
}

ASSERT(image_end <= 0xffffffff80200000, "the boot tables map only one large page for the image")
