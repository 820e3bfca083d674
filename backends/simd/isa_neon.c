/* NEON: four 32-bit sums at a time. Every AArch64 CPU has it. */
#include "isa.h"

#include <arm_neon.h>

enum { LANES = 4, BYTES = 8 };

static void add_f32(simd_acc *acc, const void *x, size_t n) {
    const float *in = x;
    for (; n >= LANES; n -= LANES, acc += LANES, in += LANES)
        vst1q_f32(&acc->f32, vaddq_f32(vld1q_f32(&acc->f32), vld1q_f32(in)));
    simd_portable.of[BE_F32].add(acc, in, n);
}

static void axpy_f32(simd_acc *acc, const void *factor, const void *x, size_t n) {
    const float *in = x;
    for (; n >= LANES; n -= LANES, acc += LANES, in += LANES)
        vst1q_f32(&acc->f32,
                  vmlaq_n_f32(vld1q_f32(&acc->f32), vld1q_f32(in), *(const float *)factor));
    simd_portable.of[BE_F32].axpy(acc, factor, in, n);
}

static void dot_f32(simd_acc *acc, const void *x, const void *y, size_t n) {
    const float *a = x, *b = y;
    float32x4_t sums = vdupq_n_f32(0);
    for (; n >= LANES; n -= LANES, a += LANES, b += LANES)
        sums = vmlaq_f32(sums, vld1q_f32(a), vld1q_f32(b));
    acc->f32 += vaddvq_f32(sums);
    simd_portable.of[BE_F32].dot(acc, a, b, n);
}

static void add_eight(simd_acc *acc, int16x8_t terms) {
    vst1q_s32(&acc[0].i32, vaddw_s16(vld1q_s32(&acc[0].i32), vget_low_s16(terms)));
    vst1q_s32(&acc[LANES].i32, vaddw_high_s16(vld1q_s32(&acc[LANES].i32), terms));
}

static void add_i8(simd_acc *acc, const void *x, size_t n) {
    const int8_t *in = x;
    for (; n >= BYTES; n -= BYTES, acc += BYTES, in += BYTES)
        add_eight(acc, vmovl_s8(vld1_s8(in)));
    simd_portable.of[BE_I8].add(acc, in, n);
}

static void axpy_i8(simd_acc *acc, const void *factor, const void *x, size_t n) {
    const int8_t *in = x;
    for (; n >= BYTES; n -= BYTES, acc += BYTES, in += BYTES)
        add_eight(acc, vmull_s8(vld1_s8(in), vld1_dup_s8(factor)));
    simd_portable.of[BE_I8].axpy(acc, factor, in, n);
}

static void dot_i8(simd_acc *acc, const void *x, const void *y, size_t n) {
    const int8_t *a = x, *b = y;
    int32x4_t sums = vdupq_n_s32(0);
    for (; n >= BYTES; n -= BYTES, a += BYTES, b += BYTES)
        sums = vpadalq_s16(sums, vmull_s8(vld1_s8(a), vld1_s8(b)));
    acc->i32 += vaddvq_s32(sums);
    simd_portable.of[BE_I8].dot(acc, a, b, n);
}

const simd_isa simd_neon = {
    "neon",
    {[BE_F32] = {add_f32, axpy_f32, dot_f32}, [BE_I8] = {add_i8, axpy_i8, dot_i8}},
};
