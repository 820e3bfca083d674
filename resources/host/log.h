/* The log, and the ways in which the host stops. */
#ifndef HOST_LOG_H
#define HOST_LOG_H

typedef enum { FAIL_MISMATCH = 1, FAIL_INPUT = 2, FAIL_PLUGIN = 3 } failure;

/* The firmware's printf has no %zu. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);
__attribute__((format(printf, 2, 3))) _Noreturn void fail(failure code, const char *format, ...);

#endif
