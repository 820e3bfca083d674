/* The vector primitives that kernels are made of. A new instruction set is one isa_*.c file that
 * fills in a simd_isa, and one entry in isa.c. */
#ifndef SIMD_ISA_H
#define SIMD_ISA_H

#include "backend_abi.h"

/* A running sum. All bits zero is zero in both types. */
typedef union {
    float f32;
    int32_t i32;
} simd_acc;

/* Primitives on `n` elements of one dtype, at any alignment. */
typedef struct {
    /* acc[i] += x[i] */
    void (*add)(simd_acc *acc, const void *x, size_t n);
    /* acc[i] += *factor * x[i] */
    void (*axpy)(simd_acc *acc, const void *factor, const void *x, size_t n);
    /* *acc += the sum of x[i] * y[i] */
    void (*dot)(simd_acc *acc, const void *x, const void *y, size_t n);
} simd_vectors;

typedef struct {
    const char *name;
    simd_vectors of[2]; /* by be_dtype */
} simd_isa;

extern const simd_isa simd_portable, simd_avx2, simd_neon;

/* The best one that this CPU has, or the one that $SIMD_ISA names; NULL if that is not here. */
const simd_isa *simd_select_isa(void);

#endif
