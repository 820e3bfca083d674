#include "parse.h"

#include "log.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

int32_t parse_int(const char *what, const char *text, int32_t min, int32_t max) {
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < min || value > max)
        fail(FAIL_INPUT, "%s: '%s' is not an integer from %d to %d", what, text, min, max);
    return (int32_t)value;
}

uint64_t parse_seed(const char *text) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (end == text || *end || errno)
        fail(FAIL_INPUT, "--seed: '%s' is not a 64-bit integer", text);
    return value;
}

double parse_real(const char *what, const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !isfinite(value))
        fail(FAIL_INPUT, "%s: '%s' is not a finite number", what, text);
    return value;
}

be_dtype parse_dtype(const char *text) {
    for (be_dtype dtype = BE_F32; dtype <= BE_I8; dtype++)
        if (strcmp(text, be_dtype_name(dtype)) == 0)
            return dtype;
    fail(FAIL_INPUT, "unknown dtype '%s': use f32 or i8", text);
}

be_shape parse_shape(const char *what, const char *text) {
    be_shape shape = {0};
    for (const char *next = text; shape.rank < BE_MAX_RANK;) {
        char *end;
        long long dim = strtoll(next, &end, 10);
        if (dim < 1 || dim > INT32_MAX || (*end && *end != 'x'))
            break;
        shape.dims[shape.rank++] = (int32_t)dim;
        if (!*end)
            return shape;
        next = end + 1;
    }
    fail(FAIL_INPUT, "%s: '%s' is not 1 to 4 positive sizes, as in 2x3x4", what, text);
}
