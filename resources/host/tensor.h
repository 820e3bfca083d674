/* Tensors in memory. */
#ifndef HOST_TENSOR_H
#define HOST_TENSOR_H

#include "backend_abi.h"

typedef struct {
    be_dtype dtype;
    be_shape shape;
    void *data;
} tensor;

/* Returned by value, so that a call can stand in a printf argument list. */
typedef struct {
    char text[BE_MAX_RANK * 12];
} shape_text;

shape_text shape_format(const be_shape *shape);
bool shape_equal(const be_shape *a, const be_shape *b);

/* All zeros. */
tensor tensor_new(be_dtype dtype, be_shape shape);
/* Uniform over [-1, 1) or all of int8; the same on every platform. Advances `state`. */
tensor tensor_random(be_dtype dtype, be_shape shape, uint64_t *state);
void tensor_free(tensor *t);
size_t tensor_bytes(const tensor *t);
double tensor_at(const tensor *t, size_t index);

/* Whether |actual - expected| <= atol + rtol * |expected| everywhere. If not, logs where. */
bool tensor_close(const tensor *actual, const tensor *expected, double atol, double rtol);

#endif
