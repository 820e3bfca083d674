/* The command line, split into words and options. Options may stand anywhere. */
#ifndef HOST_OPTIONS_H
#define HOST_OPTIONS_H

#include <stdbool.h>

typedef struct {
    const char *command;
    const char *files[2];
    int file_count;
    /* NULL when not given, unless there is a default. */
    const char *plugin, *fallback, *verify, *op_library, *kernel, *out;
    const char *dtype, *shape, *values, *seed, *scale, *stride, *pad, *atol, *time;
    bool quantize_io, save, help;
} options;

options options_parse(int argc, char **argv);
void options_expect_files(const options *opts, int count);
/* Returns `value`, which must have been given. */
const char *options_require(const char *name, const char *value);

#endif
