/* Corstone-300's two tightly coupled memories. */
MEMORY {
    ITCM (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    DTCM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } >ITCM
    .ARM.exidx : { *(.ARM.exidx*) } >ITCM
    .data : ALIGN(8) { data_start = .; *(.data*) data_end = .; } >DTCM AT>ITCM
    .bss : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; } >DTCM AT>DTCM
    /* An empty tar archive, which pack.sh replaces. It comes last, so that it can grow. */
    .files : ALIGN(8) { packed_files = .; BYTE(0) } >ITCM

    data_image = LOADADDR(.data);
    stack_top = ORIGIN(DTCM) + LENGTH(DTCM);
    /* npy_read has a buffer of 64 KiB. The heap lies between bss_end and the stack. */
    stack_limit = stack_top - 96K;
}
