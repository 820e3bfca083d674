/* The plugin's entry: picks a kernel and an instruction set, and scales the kernel's sums. */
#include "kernels.h"

#include <stdlib.h>
#include <string.h>

/* An operator's first entry is its default. */
static const struct variant {
    be_op op;
    const char *name;
    simd_kernel *sum;
} VARIANTS[] = {
    {BE_ADD, "vector", simd_add},
    {BE_MEAN, "vector", simd_mean},
    {BE_MATMUL, "vector", simd_matmul},
    {BE_CONV2D, "rows", simd_conv_rows},
    {BE_CONV2D, "direct", simd_conv_direct},
    {BE_CONV2D, "im2col", simd_conv_im2col},
    {BE_CONV2D, "packed", simd_conv_packed},
    {BE_CONV2D, "scatter", simd_conv_scatter},
};

static const struct variant *find_variant(const be_graph *graph) {
    for (size_t i = 0; i < sizeof VARIANTS / sizeof *VARIANTS; i++)
        if (VARIANTS[i].op == graph->op &&
            (!graph->kernel || strcmp(graph->kernel, VARIANTS[i].name) == 0))
            return &VARIANTS[i];
    return NULL;
}

static int8_t rescale(const be_graph *graph, int32_t acc) {
    int64_t half = INT64_C(1) << (graph->shift - 1);
    int64_t value = ((int64_t)acc * graph->multiplier + half) >> graph->shift;
    return (int8_t)(value < INT8_MIN ? INT8_MIN : value > INT8_MAX ? INT8_MAX : value);
}

static bool run(const be_graph *graph, const void *a, const void *b, void *out) {
    size_t count = be_count(&graph->out);
    simd_job job = {
        .graph = graph,
        .vectors = &simd_select_isa()->of[graph->dtype],
        .a = a,
        .b = b,
        .size = be_dtype_size(graph->dtype),
        .acc = calloc(count, sizeof(simd_acc)),
    };
    bool ok = job.acc && find_variant(graph)->sum(&job);
    for (size_t i = 0; ok && i < count; i++) {
        if (graph->dtype == BE_F32)
            ((float *)out)[i] = job.acc[i].f32 * graph->scale;
        else
            ((int8_t *)out)[i] = rescale(graph, job.acc[i].i32);
    }
    free(job.acc);
    return ok;
}

static bool build(const be_host *host, const be_graph *graph, be_program *program) {
    const simd_isa *isa = simd_select_isa();
    if (!isa) {
        host->log("simd: instruction set %s is not available", getenv("SIMD_ISA"));
        return false;
    }
    const struct variant *variant = find_variant(graph);
    if (!variant) {
        host->log("simd: no %s kernel named %s", be_op_name(graph->op), graph->kernel);
        return false;
    }
    host->log("simd: using %s", isa->name);
    *program = (be_program){"simd", variant->name, run};
    return true;
}

const be_backend *backend_register(void) {
    static const be_backend backend = {BE_ABI_VERSION, "simd", build};
    return &backend;
}
