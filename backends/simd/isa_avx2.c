/* AVX2: eight 32-bit sums at a time. */
#include "isa.h"

#include <immintrin.h>

enum { LANES = 8 };

static void add_f32(simd_acc *acc, const void *x, size_t n) {
    const float *in = x;
    for (; n >= LANES; n -= LANES, acc += LANES, in += LANES)
        _mm256_storeu_ps(&acc->f32, _mm256_add_ps(_mm256_loadu_ps(&acc->f32), _mm256_loadu_ps(in)));
    simd_portable.of[BE_F32].add(acc, in, n);
}

static void axpy_f32(simd_acc *acc, const void *factor, const void *x, size_t n) {
    const float *in = x;
    __m256 factors = _mm256_set1_ps(*(const float *)factor);
    for (; n >= LANES; n -= LANES, acc += LANES, in += LANES) {
        __m256 products = _mm256_mul_ps(factors, _mm256_loadu_ps(in));
        _mm256_storeu_ps(&acc->f32, _mm256_add_ps(_mm256_loadu_ps(&acc->f32), products));
    }
    simd_portable.of[BE_F32].axpy(acc, factor, in, n);
}

static void dot_f32(simd_acc *acc, const void *x, const void *y, size_t n) {
    const float *a = x, *b = y;
    __m256 sums = _mm256_setzero_ps();
    for (; n >= LANES; n -= LANES, a += LANES, b += LANES)
        sums = _mm256_add_ps(sums, _mm256_mul_ps(_mm256_loadu_ps(a), _mm256_loadu_ps(b)));
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(sums), _mm256_extractf128_ps(sums, 1));
    half = _mm_hadd_ps(half, half);
    acc->f32 += _mm_cvtss_f32(_mm_hadd_ps(half, half));
    simd_portable.of[BE_F32].dot(acc, a, b, n);
}

static __m256i load_as_i32(const int8_t *in) {
    return _mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)in));
}

static __m256i load_as_i16(const int8_t *in) {
    return _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)in));
}

static void accumulate_i32(simd_acc *acc, __m256i terms) {
    _mm256_storeu_si256((__m256i *)acc,
                        _mm256_add_epi32(_mm256_loadu_si256((__m256i *)acc), terms));
}

static void add_i8(simd_acc *acc, const void *x, size_t n) {
    const int8_t *in = x;
    for (; n >= LANES; n -= LANES, acc += LANES, in += LANES)
        accumulate_i32(acc, load_as_i32(in));
    simd_portable.of[BE_I8].add(acc, in, n);
}

static void axpy_i8(simd_acc *acc, const void *factor, const void *x, size_t n) {
    const int8_t *in = x;
    __m256i factors = _mm256_set1_epi32(*(const int8_t *)factor);
    for (; n >= LANES; n -= LANES, acc += LANES, in += LANES)
        accumulate_i32(acc, _mm256_mullo_epi32(factors, load_as_i32(in)));
    simd_portable.of[BE_I8].axpy(acc, factor, in, n);
}

static void dot_i8(simd_acc *acc, const void *x, const void *y, size_t n) {
    enum { STEP = 2 * LANES }; /* madd sums the products in pairs */
    const int8_t *a = x, *b = y;
    __m256i sums = _mm256_setzero_si256();
    for (; n >= STEP; n -= STEP, a += STEP, b += STEP)
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(load_as_i16(a), load_as_i16(b)));
    __m128i half = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    half = _mm_hadd_epi32(half, half);
    acc->i32 += _mm_cvtsi128_si32(_mm_hadd_epi32(half, half));
    simd_portable.of[BE_I8].dot(acc, a, b, n);
}

const simd_isa simd_avx2 = {
    "avx2",
    {[BE_F32] = {add_f32, axpy_f32, dot_f32}, [BE_I8] = {add_i8, axpy_i8, dot_i8}},
};
