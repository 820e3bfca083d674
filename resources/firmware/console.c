/* Output and exit, on a simulator and on a board. */
#include "firmware.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    uint32_t data, state, control, interrupts, divider;
} uart;

#define UART ((volatile uart *)0x49303000)
enum { UART_FULL = 1, UART_TRANSMIT = 1, UART_DIVIDER = 32000000 / 115200 };
enum { SYS_WRITEC = 0x03, SYS_ERRNO = 0x13, SYS_EXIT_EXTENDED = 0x20, APPLICATION_EXIT = 0x20026 };

static volatile enum { ASKING, SEMIHOSTING, SERIAL } channel;

static void semihost(uint32_t operation, const void *argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void console_start(void) {
    UART->divider = UART_DIVIDER;
    UART->control = UART_TRANSMIT;
    /* A harmless call. With nobody to answer it, the breakpoint is a fault. */
    semihost(SYS_ERRNO, NULL);
    if (channel == ASKING)
        channel = SEMIHOSTING;
}

bool console_takes_fault(exception_frame *frame) {
    if (channel != ASKING)
        return false;
    channel = SERIAL;
    frame->pc += 2; /* past the breakpoint */
    return true;
}

static void transmit(char c) {
    while (UART->state & UART_FULL) {
    }
    UART->data = (unsigned char)c;
}

void console_write(const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (channel == SEMIHOSTING) {
            semihost(SYS_WRITEC, &text[i]);
        } else {
            if (text[i] == '\n')
                transmit('\r');
            transmit(text[i]);
        }
    }
}

/* Without stdout's buffer, since this also runs inside the C library and after a fault. */
void console_line(const char *format, ...) {
    char line[160];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    console_write(line, strlen(line));
    console_write("\n", 1);
}

void console_stop(int code) {
    if (channel == SEMIHOSTING)
        semihost(SYS_EXIT_EXTENDED, (uint32_t[]){APPLICATION_EXIT, (uint32_t)code});
    for (;;)
        __asm__ volatile("wfi");
}
