/* Kernels compute an operator's sums, for any dtype and instruction set. backend.c scales them. */
#ifndef SIMD_KERNELS_H
#define SIMD_KERNELS_H

#include "isa.h"

typedef struct {
    const be_graph *graph;
    const simd_vectors *vectors;
    const char *a, *b;
    size_t size;   /* of one input element, in bytes */
    simd_acc *acc; /* one for each output element, zero at first */
} simd_job;

/* False: out of memory. */
typedef bool simd_kernel(const simd_job *job);

simd_kernel simd_add, simd_mean, simd_matmul;
simd_kernel simd_conv_direct, simd_conv_rows, simd_conv_im2col, simd_conv_packed, simd_conv_scatter;

#endif
