/* Loads plugins and op libraries, and runs graphs on them. They stay loaded until exit. */
#ifndef HOST_PLUGIN_H
#define HOST_PLUGIN_H

#include "op_library_abi.h"
#include "tensor.h"

typedef struct {
    const be_backend *backend;
    be_host host;
} plugin;

/* `fallback_path` may be NULL. */
plugin plugin_load(const char *path, const char *fallback_path);
const be_op_library *op_library_load(const char *path);

be_program plugin_build(const plugin *p, const be_graph *graph);
/* `out` has the graph's output shape. */
void program_run(const be_program *program, const be_graph *graph, const tensor *a, const tensor *b,
                 tensor *out);
/* Builds and runs. */
tensor plugin_execute(const plugin *p, const be_graph *graph, const tensor *a, const tensor *b);

#endif
