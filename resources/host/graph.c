#include "graph.h"

#include "log.h"

#include <math.h>

static void require_shapes(const be_graph *graph, bool ok, const char *wanted) {
    if (!ok)
        fail(FAIL_INPUT, "%s needs %s, not %s%s%s", be_op_name(graph->op), wanted,
             shape_format(&graph->a).text, graph->b.rank ? " and " : "",
             shape_format(&graph->b).text);
}

static int32_t conv_extent(const be_graph *graph, int axis) {
    int32_t room = graph->a.dims[axis] + 2 * graph->pad - graph->b.dims[axis];
    require_shapes(graph, room >= 0, "a filter no larger than the padded input");
    return room / graph->stride + 1;
}

static be_shape output_shape(const be_graph *graph) {
    const int32_t *a = graph->a.dims, *b = graph->b.dims;
    int a_rank = graph->a.rank, b_rank = graph->b.rank;
    switch (graph->op) {
    case BE_ADD:
        require_shapes(graph, shape_equal(&graph->a, &graph->b), "equal shapes");
        return graph->a;
    case BE_MEAN:
        require_shapes(graph, a_rank == 4, "NxHxWxC");
        return (be_shape){4, {a[0], 1, 1, a[3]}};
    case BE_MATMUL:
        require_shapes(graph, a_rank == 2 && b_rank == 2 && a[1] == b[0], "MxK and KxN");
        return (be_shape){2, {a[0], b[1]}};
    case BE_CONV2D:
        require_shapes(graph, a_rank == 4 && b_rank == 4 && a[3] == b[3], "NxHxWxC and OxKHxKWxC");
        return (be_shape){4, {a[0], conv_extent(graph, 1), conv_extent(graph, 2), b[0]}};
    }
    fail(FAIL_INPUT, "unknown operator %d", graph->op);
}

/* The largest magnitude that a sum of int8 terms can reach. */
static double accumulator_bound(const be_graph *graph) {
    switch (graph->op) {
    case BE_MEAN:
        return 128.0 * graph->a.dims[1] * graph->a.dims[2];
    case BE_MATMUL:
        return 128.0 * 128 * graph->a.dims[1];
    case BE_CONV2D:
        return 128.0 * 128 * graph->b.dims[1] * graph->b.dims[2] * graph->b.dims[3];
    default:
        return 128.0 + 128;
    }
}

be_graph graph_complete(be_graph graph) {
    graph.out = output_shape(&graph);
    if (graph.dtype == BE_I8 && accumulator_bound(&graph) > INT32_MAX)
        fail(FAIL_INPUT, "this %s could overflow its int32 accumulator", be_op_name(graph.op));
    if (graph.op == BE_MEAN)
        graph.scale /= (float)(graph.a.dims[1] * graph.a.dims[2]);
    if (graph.scale < 0x1p-30f || graph.scale > 1)
        fail(FAIL_INPUT, "the scale %g is not between 2^-30 and 1", graph.scale);
    int exponent;
    graph.multiplier = (int32_t)ldexpf(frexpf(graph.scale, &exponent), 31);
    graph.shift = 31 - exponent;
    return graph;
}

bool graph_results_agree(const be_graph *graph, const tensor *actual, const tensor *expected) {
    /* The absolute part covers sums that cancel; it suits inputs of about unit size. */
    double tolerance = graph->dtype == BE_F32 ? 1e-4 : 0;
    return tensor_close(actual, expected, tolerance * graph->scale, tolerance);
}
