/* What the firmware's files call in each other. */
#ifndef FIRMWARE_H
#define FIRMWARE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the processor pushes when it takes an exception. */
typedef struct {
    uint32_t r0, r1, r2, r3, r12, lr, pc, xpsr;
} exception_frame;

/* The console is semihosting where a simulator answers that, and else the UART. */
void console_start(void);
void console_write(const char *text, size_t size);
__attribute__((format(printf, 1, 2))) void console_line(const char *format, ...);
/* Whether this fault was console_start's question to a simulator. If so, it may return. */
bool console_takes_fault(exception_frame *frame);
/* Ends a simulator with this exit code. A board sleeps. */
_Noreturn void console_stop(int code);

void clock_start(void);
void clock_wrapped(void);

/* The contents of a file that pack.sh has put into the image, or NULL. */
const char *packed_file(const char *name, size_t *size);

#endif
