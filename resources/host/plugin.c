#include "plugin.h"

#include "log.h"
#include "platform.h"

static void check_abi(const char *path, uint32_t version) {
    if (version != BE_ABI_VERSION)
        fail(FAIL_PLUGIN, "%s has ABI version %u, not %d", path, version, BE_ABI_VERSION);
}

static const be_backend *backend_load(const char *role, const char *path) {
    const be_backend *(*entry)(void) =
        (const be_backend *(*)(void))platform_load(path, "backend_register");
    const be_backend *backend = entry();
    if (!backend)
        fail(FAIL_PLUGIN, "%s registered no backend", path);
    check_abi(path, backend->abi_version);
    log_line("loaded %s %s from %s", role, backend->name, path);
    return backend;
}

plugin plugin_load(const char *path, const char *fallback_path) {
    plugin p = {backend_load("backend", path), {.log = log_line}};
    if (fallback_path)
        p.host.fallback = backend_load("fallback", fallback_path);
    return p;
}

const be_op_library *op_library_load(const char *path) {
    const be_op_library *(*entry)(void) =
        (const be_op_library *(*)(void))platform_load(path, "op_library_register");
    const be_op_library *library = entry();
    if (!library)
        fail(FAIL_PLUGIN, "%s registered no operators", path);
    check_abi(path, library->abi_version);
    log_line("loaded op library %s from %s", library->name, path);
    return library;
}

be_program plugin_build(const plugin *p, const be_graph *graph) {
    log_line("build graph %s %s, backend name: %s", be_op_name(graph->op),
             be_dtype_name(graph->dtype), p->backend->name);
    be_program program;
    if (!p->backend->build(&p->host, graph, &program))
        fail(FAIL_PLUGIN, "backend %s refused the graph", p->backend->name);
    return program;
}

void program_run(const be_program *program, const be_graph *graph, const tensor *a, const tensor *b,
                 tensor *out) {
    log_line("run graph %s %s, backend name: %s, kernel: %s", be_op_name(graph->op),
             be_dtype_name(graph->dtype), program->backend, program->kernel);
    if (!program->run(graph, a->data, b->data, out->data))
        fail(FAIL_PLUGIN, "backend %s ran out of memory", program->backend);
}

tensor plugin_execute(const plugin *p, const be_graph *graph, const tensor *a, const tensor *b) {
    tensor out = tensor_new(graph->dtype, graph->out);
    be_program program = plugin_build(p, graph);
    program_run(&program, graph, a, b, &out);
    return out;
}
