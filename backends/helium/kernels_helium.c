/* Four 32-bit sums, or sixteen 8-bit products, at a time. A predicate masks each loop's tail. */
#include "kernels.h"

#include <arm_mve.h>

/* `rescale` on four sums. */
static inline int32x4_t rescale_lanes(int32x4_t sums, scaling scale) {
    int32x4_t widened = vqshlq_r_s32(sums, left_shift(scale));
    int32x4_t high = vmulhq_s32(widened, vdupq_n_s32(scale.multiplier));
    int32x4_t rounded = vrshlq_n_s32(high, -right_shift(scale));
    return vminq_s32(vmaxq_s32(rounded, vdupq_n_s32(INT8_MIN)), vdupq_n_s32(INT8_MAX));
}

static void add(const int8_t *a, const int8_t *b, int8_t *out, int count, scaling scale) {
    for (int i = 0; i < count; i += 4) {
        mve_pred16_t lanes = vctp32q(count - i);
        int32x4_t sums = vaddq_s32(vldrbq_z_s32(a + i, lanes), vldrbq_z_s32(b + i, lanes));
        vstrbq_p_s32(out + i, rescale_lanes(sums, scale), lanes);
    }
}

static void sum_columns(const int8_t *a, int8_t *out, int rows, int columns, scaling scale) {
    for (int column = 0; column < columns; column += 4) {
        mve_pred16_t lanes = vctp32q(columns - column);
        int32x4_t sums = vdupq_n_s32(0);
        for (int row = 0; row < rows; row++)
            sums = vaddq_s32(sums, vldrbq_z_s32(a + row * columns + column, lanes));
        vstrbq_p_s32(out + column, rescale_lanes(sums, scale), lanes);
    }
}

static int32_t dot(const int8_t *a, const int8_t *b, int count) {
    int32_t sum = 0;
    for (; count > 16; count -= 16, a += 16, b += 16)
        sum = vmladavaq_s8(sum, vldrbq_s8(a), vldrbq_s8(b));
    mve_pred16_t lanes = vctp8q(count);
    return vmladavaq_s8(sum, vldrbq_z_s8(a, lanes), vldrbq_z_s8(b, lanes));
}

const kernels helium_vector_kernels = {add, sum_columns, dot};
