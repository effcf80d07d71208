/* One read-only segment with no relocations. The clock page lies just below it. */
/* The entry point tells the kernel where signal handlers return, on architectures that need it. */
ENTRY(signal_return)
PROVIDE(signal_return = 0);

PHDRS {
    code PT_LOAD FLAGS(5) FILEHDR PHDRS;
    dynamic PT_DYNAMIC FLAGS(4);
    unwind PT_GNU_EH_FRAME;
}

SECTIONS {
    clock_page = . - 4096;
    . = SIZEOF_HEADERS;
    .hash : { *(.hash) } :code
    .gnu.hash : { *(.gnu.hash) }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .gnu.version : { *(.gnu.version) }
    .gnu.version_d : { *(.gnu.version_d) }
    .dynamic : { *(.dynamic) } :code :dynamic
    .rodata : { *(.rodata* .got .got.plt) } :code
    .eh_frame_hdr : { *(.eh_frame_hdr) } :code :unwind
    .eh_frame : { *(.eh_frame) } :code
    .text : { *(.text*) }
    /DISCARD/ : { *(.note.* .comment .data .bss) }
}
