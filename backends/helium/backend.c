/* Accepts int8 graphs, and chooses their kernels. */
#include "helium.h"
#include "kernels.h"

#include <string.h>

static bool run_helium(const be_graph *graph, const void *a, const void *b, void *out) {
    return helium_run(&helium_vector_kernels, graph, a, b, out);
}

static bool run_scalar(const be_graph *graph, const void *a, const void *b, void *out) {
    return helium_run(&helium_scalar_kernels, graph, a, b, out);
}

static bool build(const be_host *host, const be_graph *graph, be_program *program) {
    if (graph->dtype != BE_I8) {
        host->log("helium: no kernels for %s", be_dtype_name(graph->dtype));
        return false;
    }
    if (!graph->kernel || strcmp(graph->kernel, "helium") == 0) {
        *program = (be_program){"helium", "helium", run_helium};
    } else if (strcmp(graph->kernel, "scalar") == 0) {
        *program = (be_program){"helium", "scalar", run_scalar};
    } else {
        host->log("helium: no %s kernel named %s", be_op_name(graph->op), graph->kernel);
        return false;
    }
    return true;
}

const be_backend *helium_register(void) {
    static const be_backend backend = {BE_ABI_VERSION, "helium", build};
    return &backend;
}
