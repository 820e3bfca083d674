#include "tensor.h"

#include "log.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ELEMENTS = 1 << 28 };

shape_text shape_format(const be_shape *shape) {
    shape_text out = {""};
    for (int i = 0; i < shape->rank; i++) {
        size_t used = strlen(out.text);
        snprintf(out.text + used, sizeof out.text - used, "%s%d", i ? "x" : "", shape->dims[i]);
    }
    return out;
}

bool shape_equal(const be_shape *a, const be_shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

tensor tensor_new(be_dtype dtype, be_shape shape) {
    double count = 1; /* a double, because four int32 sizes can overflow a size_t */
    for (int i = 0; i < shape.rank; i++)
        count *= shape.dims[i];
    void *data = count <= MAX_ELEMENTS ? calloc((size_t)count, be_dtype_size(dtype)) : NULL;
    if (!data)
        fail(FAIL_INPUT, "a tensor of %s is too large", shape_format(&shape).text);
    return (tensor){dtype, shape, data};
}

/* SplitMix64: rand() differs between C libraries. */
static uint64_t next_random(uint64_t *state) {
    uint64_t z = (*state += 0x9e3779b97f4a7c15u);
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

tensor tensor_random(be_dtype dtype, be_shape shape, uint64_t *state) {
    tensor t = tensor_new(dtype, shape);
    for (size_t i = 0, count = be_count(&shape); i < count; i++) {
        uint64_t bits = next_random(state);
        if (dtype == BE_F32)
            ((float *)t.data)[i] = (float)(bits >> 40) * 0x1p-23f - 1;
        else
            ((int8_t *)t.data)[i] = (int8_t)((int)(bits >> 56) - 128);
    }
    return t;
}

void tensor_free(tensor *t) {
    free(t->data);
    t->data = NULL;
}

size_t tensor_bytes(const tensor *t) {
    return be_count(&t->shape) * be_dtype_size(t->dtype);
}

double tensor_at(const tensor *t, size_t index) {
    return t->dtype == BE_F32 ? ((const float *)t->data)[index] : ((const int8_t *)t->data)[index];
}

bool tensor_close(const tensor *actual, const tensor *expected, double atol, double rtol) {
    if (actual->dtype != expected->dtype || !shape_equal(&actual->shape, &expected->shape)) {
        log_line("mismatch: %s %s, expected %s %s", be_dtype_name(actual->dtype),
                 shape_format(&actual->shape).text, be_dtype_name(expected->dtype),
                 shape_format(&expected->shape).text);
        return false;
    }
    size_t count = be_count(&actual->shape), wrong = 0, first = 0;
    for (size_t i = 0; i < count; i++) {
        double x = tensor_at(actual, i), y = tensor_at(expected, i);
        bool close = x == y || (isfinite(y) && fabs(x - y) <= atol + rtol * fabs(y));
        if (!close && wrong++ == 0)
            first = i;
    }
    if (wrong)
        log_line("mismatch: %d of %d elements, first at %d: %.9g, expected %.9g", (int)wrong,
                 (int)count, (int)first, tensor_at(actual, first), tensor_at(expected, first));
    return wrong == 0;
}
