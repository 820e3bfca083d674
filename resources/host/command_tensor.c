/* host gen, show and compare: .npy files, with no plugin. */
#include "commands.h"
#include "log.h"
#include "npy.h"
#include "parse.h"

#include <stdio.h>
#include <string.h>

static tensor tensor_of_values(be_dtype dtype, be_shape shape, const char *values) {
    tensor t = tensor_new(dtype, shape);
    for (size_t i = 0, count = be_count(&shape); i < count; i++) {
        char word[64];
        size_t length = strcspn(values, ",");
        bool last = values[length] == '\0';
        if (length >= sizeof word || last != (i + 1 == count))
            fail(FAIL_INPUT, "--values: %s needs %d numbers", shape_format(&shape).text,
                 (int)count);
        memcpy(word, values, length);
        word[length] = '\0';
        if (dtype == BE_F32)
            ((float *)t.data)[i] = (float)parse_real("--values", word);
        else
            ((int8_t *)t.data)[i] = (int8_t)parse_int("--values", word, INT8_MIN, INT8_MAX);
        values += length + 1;
    }
    return t;
}

void command_gen(const options *opts) {
    options_expect_files(opts, 0);
    be_dtype dtype = opts->dtype ? parse_dtype(opts->dtype) : BE_F32;
    be_shape shape = parse_shape("--shape", opts->shape);
    uint64_t seed = parse_seed(opts->seed);
    tensor t = opts->values ? tensor_of_values(dtype, shape, opts->values)
                            : tensor_random(dtype, shape, &seed);
    npy_write(options_require("--out", opts->out), &t);
    tensor_free(&t);
}

void command_show(const options *opts) {
    options_expect_files(opts, 1);
    tensor t = npy_read(opts->files[0]);
    printf("%s %s [", be_dtype_name(t.dtype), shape_format(&t.shape).text);
    for (size_t i = 0, count = be_count(&t.shape); i < count; i++)
        printf("%s%.9g", i ? "," : "", tensor_at(&t, i));
    log_line("]");
    tensor_free(&t);
}

void command_compare(const options *opts) {
    options_expect_files(opts, 2);
    tensor actual = npy_read(opts->files[0]), expected = npy_read(opts->files[1]);
    if (!tensor_close(&actual, &expected, parse_real("--atol", opts->atol), 0))
        fail(FAIL_MISMATCH, "%s differs from %s", opts->files[0], opts->files[1]);
    log_line("%d elements match", (int)be_count(&actual.shape));
    tensor_free(&actual);
    tensor_free(&expected);
}
