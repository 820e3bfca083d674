/* One element at a time: what Helium's speed-up is measured against. */
#include "kernels.h"

static void add(const int8_t *a, const int8_t *b, int8_t *out, int count, scaling scale) {
    for (int i = 0; i < count; i++)
        out[i] = rescale(a[i] + b[i], scale);
}

static void sum_columns(const int8_t *a, int8_t *out, int rows, int columns, scaling scale) {
    for (int column = 0; column < columns; column++) {
        int32_t sum = 0;
        for (int row = 0; row < rows; row++)
            sum += a[row * columns + column];
        out[column] = rescale(sum, scale);
    }
}

static int32_t dot(const int8_t *a, const int8_t *b, int count) {
    int32_t sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

const kernels helium_scalar_kernels = {add, sum_columns, dot};
