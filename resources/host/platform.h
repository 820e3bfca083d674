/* What the host needs beyond the C library: platform_posix.c has it, and so does ../firmware. */
#ifndef HOST_PLATFORM_H
#define HOST_PLATFORM_H

/* The address of a function of a plugin or an op library. It returns only on success. */
void *platform_load(const char *path, const char *symbol);

/* The clock of --time, and what it counts. */
double platform_now(void);
const char *platform_time_unit(void);

#endif
