/* The inner loops, which are all that differs between Helium and scalar code. */
#ifndef HELIUM_KERNELS_H
#define HELIUM_KERNELS_H

#include "backend_abi.h"

#include <arm_acle.h>

typedef struct {
    int32_t multiplier, shift;
} scaling;

typedef struct {
    /* Writes `count` scaled sums of two elements. */
    void (*add)(const int8_t *a, const int8_t *b, int8_t *out, int count, scaling scale);
    /* Writes the scaled sum of each column. */
    void (*sum_columns)(const int8_t *a, int8_t *out, int rows, int columns, scaling scale);
    int32_t (*dot)(const int8_t *a, const int8_t *b, int count);
} kernels;

extern const kernels helium_vector_kernels, helium_scalar_kernels;

/* Runs an int8 graph. False: out of memory. */
bool helium_run(const kernels *k, const be_graph *graph, const int8_t *a, const int8_t *b,
                int8_t *out);

/* backend_abi.h's rounding in 32 bits. The high word of the product holds the rounding bit only
 * for a shift above 32, so a smaller shift is made up for by shifting the sum left first. */
static inline int left_shift(scaling scale) {
    return scale.shift > 32 ? 0 : 33 - scale.shift;
}

static inline int right_shift(scaling scale) {
    return scale.shift + left_shift(scale) - 32;
}

static inline int8_t rescale(int32_t sum, scaling scale) {
    /* With a left shift the scale is at least 1/4, so a sum beyond 16 bits saturates anyway. */
    int32_t widened = left_shift(scale) ? (int32_t)__ssat(sum, 16) * (1 << left_shift(scale)) : sum;
    int32_t high = (int32_t)((int64_t)widened * scale.multiplier >> 32);
    return (int8_t)__ssat(((high >> (right_shift(scale) - 1)) + 1) >> 1, 8);
}

#endif
