/* The operators as backend_abi.h words them, one element at a time. Sums are doubles, which hold
 * any int32 exactly and are more precise than any f32 backend. */
#include "backend_abi.h"

#include <string.h>

static double load(const be_graph *graph, const void *data, size_t i) {
    return graph->dtype == BE_F32 ? ((const float *)data)[i] : ((const int8_t *)data)[i];
}

static void store(const be_graph *graph, void *out, size_t i, double acc) {
    if (graph->dtype == BE_F32) {
        ((float *)out)[i] = (float)(acc * graph->scale);
        return;
    }
    int64_t half = INT64_C(1) << (graph->shift - 1);
    int64_t value = ((int64_t)acc * graph->multiplier + half) >> graph->shift;
    ((int8_t *)out)[i] = (int8_t)(value < INT8_MIN   ? INT8_MIN
                                  : value > INT8_MAX ? INT8_MAX
                                                     : value);
}

static double add_at(const be_graph *graph, const void *a, const void *b, size_t i) {
    return load(graph, a, i) + load(graph, b, i);
}

static double mean_at(const be_graph *graph, const void *a, const void *b, size_t i) {
    (void)b;
    size_t pixels = (size_t)graph->a.dims[1] * graph->a.dims[2], channels = graph->a.dims[3];
    size_t n = i / channels, c = i % channels;
    double acc = 0;
    for (size_t pixel = 0; pixel < pixels; pixel++)
        acc += load(graph, a, (n * pixels + pixel) * channels + c);
    return acc;
}

static double matmul_at(const be_graph *graph, const void *a, const void *b, size_t i) {
    size_t depth = graph->b.dims[0], columns = graph->b.dims[1];
    size_t row = i / columns, column = i % columns;
    double acc = 0;
    for (size_t k = 0; k < depth; k++)
        acc += load(graph, a, row * depth + k) * load(graph, b, k * columns + column);
    return acc;
}

static double conv2d_at(const be_graph *graph, const void *a, const void *b, size_t i) {
    be_conv d = be_conv_of(graph);
    ptrdiff_t o = i % d.o, pixel = i / d.o;
    ptrdiff_t n = pixel / (d.oh * d.ow), oy = pixel / d.ow % d.oh, ox = pixel % d.ow;
    double acc = 0;
    for (ptrdiff_t ky = 0; ky < d.kh; ky++) {
        for (ptrdiff_t kx = 0; kx < d.kw; kx++) {
            ptrdiff_t y = oy * d.stride + ky - d.pad, x = ox * d.stride + kx - d.pad;
            if (y < 0 || y >= d.h || x < 0 || x >= d.w)
                continue;
            for (ptrdiff_t c = 0; c < d.c; c++)
                acc += load(graph, a, ((n * d.h + y) * d.w + x) * d.c + c) *
                       load(graph, b, ((o * d.kh + ky) * d.kw + kx) * d.c + c);
        }
    }
    return acc;
}

static bool run(const be_graph *graph, const void *a, const void *b, void *out) {
    static double (*const sum_at[])(const be_graph *, const void *, const void *, size_t) = {
        [BE_ADD] = add_at, [BE_MEAN] = mean_at, [BE_MATMUL] = matmul_at, [BE_CONV2D] = conv2d_at};
    for (size_t i = 0, count = be_count(&graph->out); i < count; i++)
        store(graph, out, i, sum_at[graph->op](graph, a, b, i));
    return true;
}

static bool build(const be_host *host, const be_graph *graph, be_program *program) {
    if (graph->kernel && strcmp(graph->kernel, "scalar") != 0) {
        host->log("reference: no %s kernel named %s", be_op_name(graph->op), graph->kernel);
        return false;
    }
    *program = (be_program){"reference", "scalar", run};
    return true;
}

const be_backend *backend_register(void) {
    static const be_backend backend = {BE_ABI_VERSION, "reference", build};
    return &backend;
}
