// One element of each operator's output. It compiles for the GPU and for the CPU.
#pragma once

#include "backend_abi.h"

// All that an element needs, by value, so that it can be a kernel's argument.
template <typename T> struct Problem {
    be_graph graph;
    be_conv conv;
    const T *a, *b;
    T *out;
};

// The type in which a sum of products is kept.
template <typename T> using Sum = decltype(T() * T());

template <typename T> __host__ __device__ Sum<T> mean_at(const Problem<T> &p, size_t i) {
    const int32_t *dims = p.graph.a.dims;
    size_t pixels = size_t(dims[1]) * dims[2], channels = dims[3];
    const T *first = p.a + i / channels * pixels * channels + i % channels;
    Sum<T> sum = 0;
    for (size_t pixel = 0; pixel < pixels; pixel++)
        sum += first[pixel * channels];
    return sum;
}

template <typename T> __host__ __device__ Sum<T> matmul_at(const Problem<T> &p, size_t i) {
    size_t depth = p.graph.b.dims[0], columns = p.graph.b.dims[1];
    const T *row = p.a + i / columns * depth, *column = p.b + i % columns;
    Sum<T> sum = 0;
    for (size_t k = 0; k < depth; k++)
        sum += row[k] * column[k * columns];
    return sum;
}

template <typename T> __host__ __device__ Sum<T> conv2d_at(const Problem<T> &p, size_t i) {
    const be_conv &d = p.conv;
    ptrdiff_t o = i % d.o, pixel = i / d.o, n = pixel / (d.oh * d.ow);
    ptrdiff_t top = pixel / d.ow % d.oh * d.stride - d.pad, left = pixel % d.ow * d.stride - d.pad;
    Sum<T> sum = 0;
    for (ptrdiff_t ky = top < 0 ? -top : 0; ky < d.kh && top + ky < d.h; ky++) {
        for (ptrdiff_t kx = left < 0 ? -left : 0; kx < d.kw && left + kx < d.w; kx++) {
            const T *input = p.a + ((n * d.h + top + ky) * d.w + left + kx) * d.c;
            const T *filter = p.b + ((o * d.kh + ky) * d.kw + kx) * d.c;
            for (ptrdiff_t c = 0; c < d.c; c++)
                sum += input[c] * filter[c];
        }
    }
    return sum;
}

__host__ __device__ inline float scaled(const be_graph &graph, float sum) {
    return sum * graph.scale;
}

__host__ __device__ inline int8_t scaled(const be_graph &graph, int32_t sum) {
    int64_t half = int64_t(1) << (graph.shift - 1);
    int64_t value = (int64_t(sum) * graph.multiplier + half) >> graph.shift;
    return int8_t(value < INT8_MIN ? INT8_MIN : value > INT8_MAX ? INT8_MAX : value);
}

template <typename T> __host__ __device__ void compute(const Problem<T> &p, size_t i) {
    Sum<T> sum = p.graph.op == BE_ADD      ? p.a[i] + p.b[i]
                 : p.graph.op == BE_MEAN   ? mean_at(p, i)
                 : p.graph.op == BE_MATMUL ? matmul_at(p, i)
                                           : conv2d_at(p, i);
    p.out[i] = scaled(p.graph, sum);
}
