/* host add|mean|matmul|conv2d: one graph on one plugin. */
#include "commands.h"
#include "graph.h"
#include "log.h"
#include "npy.h"
#include "parse.h"
#include "platform.h"
#include "plugin.h"
#include "quantize.h"

#include <math.h>

/* `quantizer` is NULL without --quantize-io. */
static tensor read_input(const char *path, const be_op_library *quantizer) {
    tensor t = npy_read(path);
    if (quantizer)
        quantize_input(quantizer, &t);
    return t;
}

static be_graph make_graph(const options *opts, be_op op, const tensor *a, const tensor *b) {
    be_dtype dtype = opts->dtype ? parse_dtype(opts->dtype) : a->dtype;
    if (a->dtype != dtype || (b->data && b->dtype != dtype))
        fail(FAIL_INPUT, "every input must be %s", be_dtype_name(dtype));
    return graph_complete((be_graph){
        .op = op,
        .dtype = dtype,
        .a = a->shape,
        .b = b->shape,
        .stride = parse_int("--stride", opts->stride, 1, 1024),
        .pad = parse_int("--pad", opts->pad, 0, 1024),
        .scale = (float)parse_real("--scale", opts->scale),
        .kernel = opts->kernel,
    });
}

static void verify(const char *path, be_graph graph, const tensor *a, const tensor *b,
                   const tensor *actual) {
    plugin other = plugin_load(path, NULL);
    graph.kernel = NULL; /* --kernel names a variant of the plugin under test */
    tensor expected = plugin_execute(&other, &graph, a, b);
    if (!graph_results_agree(&graph, actual, &expected))
        fail(FAIL_MISMATCH, "the result differs from that of %s", other.backend->name);
    log_line("verified %s against %s", shape_format(&graph.out).text, other.backend->name);
    tensor_free(&expected);
}

/* The fastest run is the one that the rest of the machine disturbed least. */
static void time_runs(const plugin *p, const be_graph *graph, const tensor *a, const tensor *b,
                      tensor *out, int count) {
    be_program program = plugin_build(p, graph);
    double fastest = INFINITY;
    for (int run = 0; run < count; run++) {
        double start = platform_now();
        if (!program.run(graph, a->data, b->data, out->data))
            fail(FAIL_PLUGIN, "backend %s ran out of memory", program.backend);
        fastest = fmin(fastest, platform_now() - start);
    }
    log_line("fastest of %d runs: %.3f %s", count, fastest, platform_time_unit());
}

void command_op(const options *opts, be_op op) {
    options_expect_files(opts, op == BE_MEAN ? 1 : 2);
    plugin p = plugin_load(options_require("--plugin", opts->plugin), opts->fallback);
    const be_op_library *library = opts->op_library ? op_library_load(opts->op_library) : NULL;
    if (opts->quantize_io && !library)
        fail(FAIL_INPUT, "--quantize-io needs --op-library");
    const be_op_library *quantizer = opts->quantize_io ? library : NULL;

    tensor a = read_input(opts->files[0], quantizer);
    tensor b = op == BE_MEAN ? (tensor){0} : read_input(opts->files[1], quantizer);
    be_graph graph = make_graph(opts, op, &a, &b);
    if (graph.dtype == BE_I8)
        log_line("rescale: multiplier %d, shift %d", graph.multiplier, graph.shift);

    tensor out = plugin_execute(&p, &graph, &a, &b);
    if (opts->time)
        time_runs(&p, &graph, &a, &b, &out, parse_int("--time", opts->time, 1, 1000000));
    if (opts->verify)
        verify(opts->verify, graph, &a, &b, &out);
    if (quantizer)
        dequantize_output(quantizer, op, &out);
    if (opts->out)
        npy_write(opts->out, &out);
    tensor_free(&a);
    tensor_free(&b);
    tensor_free(&out);
}
