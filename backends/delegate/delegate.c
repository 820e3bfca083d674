/* A partial backend, as an accelerator's often is: it has add and matmul, and hands the other
 * operators to the fallback that the host supplies. */
#include "backend_abi.h"

#include <string.h>

static int8_t rescale(const be_graph *graph, int32_t acc) {
    int64_t half = INT64_C(1) << (graph->shift - 1);
    int64_t value = ((int64_t)acc * graph->multiplier + half) >> graph->shift;
    return (int8_t)(value < INT8_MIN ? INT8_MIN : value > INT8_MAX ? INT8_MAX : value);
}

static bool add_f32(const be_graph *graph, const void *a, const void *b, void *out) {
    const float *x = a, *y = b;
    for (size_t i = 0, count = be_count(&graph->out); i < count; i++)
        ((float *)out)[i] = (x[i] + y[i]) * graph->scale;
    return true;
}

static bool add_i8(const be_graph *graph, const void *a, const void *b, void *out) {
    const int8_t *x = a, *y = b;
    for (size_t i = 0, count = be_count(&graph->out); i < count; i++)
        ((int8_t *)out)[i] = rescale(graph, x[i] + y[i]);
    return true;
}

static bool matmul_f32(const be_graph *graph, const void *a, const void *b, void *out) {
    const float *x = a, *y = b;
    size_t depth = graph->b.dims[0], columns = graph->b.dims[1];
    for (size_t i = 0, count = be_count(&graph->out); i < count; i++) {
        float acc = 0;
        for (size_t k = 0; k < depth; k++)
            acc += x[i / columns * depth + k] * y[k * columns + i % columns];
        ((float *)out)[i] = acc * graph->scale;
    }
    return true;
}

static bool matmul_i8(const be_graph *graph, const void *a, const void *b, void *out) {
    const int8_t *x = a, *y = b;
    size_t depth = graph->b.dims[0], columns = graph->b.dims[1];
    for (size_t i = 0, count = be_count(&graph->out); i < count; i++) {
        int32_t acc = 0;
        for (size_t k = 0; k < depth; k++)
            acc += x[i / columns * depth + k] * y[k * columns + i % columns];
        ((int8_t *)out)[i] = rescale(graph, acc);
    }
    return true;
}

static be_kernel own_kernel(const be_graph *graph) {
    if (graph->kernel && strcmp(graph->kernel, "native") != 0)
        return NULL;
    switch (graph->op) {
    case BE_ADD:
        return graph->dtype == BE_F32 ? add_f32 : add_i8;
    case BE_MATMUL:
        return graph->dtype == BE_F32 ? matmul_f32 : matmul_i8;
    default:
        return NULL;
    }
}

static bool build(const be_host *host, const be_graph *graph, be_program *program) {
    be_kernel kernel = own_kernel(graph);
    if (kernel) {
        *program = (be_program){"delegate", "native", kernel};
        return true;
    }
    if (!host->fallback) {
        host->log("delegate: cannot take %s, and the host has no fallback", be_op_name(graph->op));
        return false;
    }
    host->log("delegate: falling back to %s for %s", host->fallback->name, be_op_name(graph->op));
    /* The fallback gets none of its own, so a delegate that is given itself cannot loop. */
    const be_host last_resort = {.log = host->log};
    return host->fallback->build(&last_resort, graph, program);
}

const be_backend *backend_register(void) {
    static const be_backend backend = {BE_ABI_VERSION, "delegate", build};
    return &backend;
}
