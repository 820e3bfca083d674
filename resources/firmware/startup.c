/* From reset to the host's main, and from there or from a fault to the end. */
#include "firmware.h"
#include "log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CPACR (*(volatile uint32_t *)0xe000ed88)
#define CFSR (*(volatile uint32_t *)0xe000ed28)
enum { FLOAT_AND_HELIUM = 0xf << 20, MAX_ARGUMENTS = 32 };

/* From corstone300.ld. */
extern char data_start[], data_end[], data_image[], bss_start[], bss_end[];
extern char stack_limit[], stack_top[];

int main(int argc, char **argv);

/* A board has no exit code, so the tests read this line. */
_Noreturn void _exit(int code) {
    console_line("exit code %d", code);
    console_stop(code);
}

void *_sbrk(ptrdiff_t more) {
    static char *heap_end = bss_end;
    if (more > stack_limit - heap_end) {
        errno = ENOMEM;
        return (void *)-1;
    }
    heap_end += more;
    return heap_end - more;
}

/* The packed file `arguments` has a word on each line. */
static int read_arguments(char **argv) {
    size_t size;
    const char *packed = packed_file("arguments", &size);
    if (!packed)
        fail(FAIL_INPUT, "this image has no command: add one with resources/firmware/pack.sh");
    char *text = calloc(size + 1, 1);
    if (!text)
        fail(FAIL_INPUT, "the command is too long");
    memcpy(text, packed, size);
    int argc = 0;
    argv[argc++] = "host";
    for (char *word = strtok(text, "\n"); word; word = strtok(NULL, "\n")) {
        if (argc == MAX_ARGUMENTS)
            fail(FAIL_INPUT, "the command has too many words");
        argv[argc++] = word;
    }
    return argc;
}

__attribute__((used)) static _Noreturn void start(void) {
    memcpy(data_start, data_image, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    console_start();
    __asm__ volatile("msr msplim, %0" : : "r"(stack_limit));
    clock_start();
    char *argv[MAX_ARGUMENTS + 1] = {0};
    int code = main(read_arguments(argv), argv);
    fflush(stdout);
    _exit(code);
}

/* The compiler may use vector registers in any C function, but not in this one. */
__attribute__((target("general-regs-only"))) void reset(void) {
    CPACR |= FLOAT_AND_HELIUM;
    __asm__ volatile("dsb\n isb\n b start" : : : "memory");
}

__attribute__((used)) static void report_fault(exception_frame *frame) {
    if (console_takes_fault(frame))
        return;
    console_line("HardFault: pc=0x%08lx lr=0x%08lx cfsr=0x%08lx", frame->pc, frame->lr, CFSR);
    console_stop(EXIT_FAILURE);
}

/* The stack's limit is lifted, so that an overflow can be reported too. */
__attribute__((naked)) static void fault(void) {
    __asm__("movs r0, #0\n msr msplim, r0\n mov r0, sp\n b report_fault");
}

/* The other faults are not enabled, so they arrive as HardFault. */
__attribute__((section(".vectors"), used)) static void *const vectors[16] = {
    [0] = stack_top, [1] = reset, [2] = fault, [3] = fault, [15] = clock_wrapped};
