/* The interface between the host program and a backend plugin.
 *
 * A graph is one operator on dense, row-major tensors of one type. Each output element is a sum,
 * `acc`, which is then scaled:
 *
 *   add     a + b, both of one shape
 *   mean    [N,H,W,C] -> [N,1,1,C]: the sum over H and W; the scale includes 1 / (H * W)
 *   matmul  [M,K] x [K,N] -> [M,N]
 *   conv2d  [N,H,W,C] x [O,KH,KW,C] -> [N,OH,OW,O], with `pad` zeros on every side and no bias;
 *           OH = (H + 2 * pad - KH) / stride + 1, rounded down, and OW likewise
 *
 * f32: out = acc * scale. The order of the sum is the backend's choice.
 *
 * i8:  zero points are 0, acc is an int32 (the host refuses graphs that could overflow it), and
 *        out = clamp((acc * multiplier + (1 << (shift - 1))) >> shift, -128, 127)
 *      in int64 with an arithmetic shift, so ties round towards +infinity. Results are exact.
 *
 * In TOSA, acc is ADD or REDUCE_SUM on inputs widened to int32, MATMUL or CONV2D, and the i8
 * scaling is RESCALE with scale32 and SINGLE_ROUND.
 */
#ifndef BACKEND_ABI_H
#define BACKEND_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BE_ABI_VERSION 1
#define BE_MAX_RANK 4

#ifdef _WIN32
#define BE_EXPORT __declspec(dllexport)
#else
#define BE_EXPORT __attribute__((visibility("default")))
#endif

typedef enum { BE_F32, BE_I8 } be_dtype;
typedef enum { BE_ADD, BE_MEAN, BE_MATMUL, BE_CONV2D } be_op;

typedef struct {
    int32_t rank;
    int32_t dims[BE_MAX_RANK]; /* each at least 1 */
} be_shape;

/* The host has checked that the shapes fit the operator. */
typedef struct {
    be_op op;
    be_dtype dtype;
    be_shape a, b, out;        /* mean has no b */
    int32_t stride, pad;       /* conv2d only */
    float scale;               /* in [2^-30, 1] */
    int32_t multiplier, shift; /* scale = multiplier / 2^shift, exactly */
    const char *kernel;        /* the variant asked for, or NULL for the backend's choice */
} be_graph;

/* Writes every element of `out`. False: out of memory. */
typedef bool (*be_kernel)(const be_graph *graph, const void *a, const void *b, void *out);

/* A built graph. Its strings live as long as the plugin. */
typedef struct {
    const char *backend; /* whose kernel this is: not the builder's, if that delegated */
    const char *kernel;
    be_kernel run;
} be_program;

typedef struct be_backend be_backend;

typedef struct {
    void (*log)(const char *format, ...); /* one line, printf style */
    const be_backend *fallback;           /* takes what this backend will not; may be NULL */
} be_host;

struct be_backend {
    uint32_t abi_version; /* first, so that any host can read it */
    const char *name;
    /* False: the graph is refused, and the log says why. */
    bool (*build)(const be_host *host, const be_graph *graph, be_program *program);
};

/* The one symbol that a plugin exports. */
BE_EXPORT const be_backend *backend_register(void);

static inline size_t be_count(const be_shape *shape) {
    size_t count = 1;
    for (int i = 0; i < shape->rank; i++)
        count *= (size_t)shape->dims[i];
    return count;
}

static inline size_t be_dtype_size(be_dtype dtype) {
    return dtype == BE_F32 ? sizeof(float) : sizeof(int8_t);
}

static inline const char *be_dtype_name(be_dtype dtype) {
    return dtype == BE_F32 ? "f32" : "i8";
}

static inline const char *be_op_name(be_op op) {
    static const char *const names[] = {"add", "mean", "matmul", "conv2d"};
    return names[op];
}

/* A conv2d graph's dimensions by name, wide enough for index arithmetic. */
typedef struct {
    ptrdiff_t n, h, w, c, o, kh, kw, oh, ow, stride, pad;
} be_conv;

static inline be_conv be_conv_of(const be_graph *graph) {
    const int32_t *a = graph->a.dims, *b = graph->b.dims, *out = graph->out.dims;
    be_conv conv = {a[0], a[1],   a[2],   a[3],          b[0],      b[1],
                    b[2], out[1], out[2], graph->stride, graph->pad};
    return conv;
}

#ifdef __cplusplus
}
#endif
#endif
