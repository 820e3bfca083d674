#include "log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void log_line(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
    /* A pipe is fully buffered: lines would trail stderr's, and be lost if a plugin crashed. */
    fflush(stdout);
}

void fail(failure code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    /* Not exit(): a leak checker would report the tensors in use and change the exit code. */
    _Exit((int)code);
}
