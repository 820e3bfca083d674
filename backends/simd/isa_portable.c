/* Plain C, for any CPU. The other instruction sets use it for what does not fill a vector. */
#include "isa.h"

static void add_f32(simd_acc *acc, const void *x, size_t n) {
    for (size_t i = 0; i < n; i++)
        acc[i].f32 += ((const float *)x)[i];
}

static void axpy_f32(simd_acc *acc, const void *factor, const void *x, size_t n) {
    for (size_t i = 0; i < n; i++)
        acc[i].f32 += *(const float *)factor * ((const float *)x)[i];
}

static void dot_f32(simd_acc *acc, const void *x, const void *y, size_t n) {
    for (size_t i = 0; i < n; i++)
        acc->f32 += ((const float *)x)[i] * ((const float *)y)[i];
}

static void add_i8(simd_acc *acc, const void *x, size_t n) {
    for (size_t i = 0; i < n; i++)
        acc[i].i32 += ((const int8_t *)x)[i];
}

static void axpy_i8(simd_acc *acc, const void *factor, const void *x, size_t n) {
    for (size_t i = 0; i < n; i++)
        acc[i].i32 += *(const int8_t *)factor * ((const int8_t *)x)[i];
}

static void dot_i8(simd_acc *acc, const void *x, const void *y, size_t n) {
    for (size_t i = 0; i < n; i++)
        acc->i32 += ((const int8_t *)x)[i] * ((const int8_t *)y)[i];
}

const simd_isa simd_portable = {
    "portable",
    {[BE_F32] = {add_f32, axpy_f32, dot_f32}, [BE_I8] = {add_i8, axpy_i8, dot_i8}},
};
