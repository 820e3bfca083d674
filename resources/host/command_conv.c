/* host conv: describes, generates and checks the convolutions of one configuration. */
#include "commands.h"
#include "conv.h"
#include "graph.h"
#include "log.h"
#include "npy.h"
#include "parse.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { PATH_SIZE = 4096 };

typedef struct {
    const options *opts;
    const conv_config *config;
    plugin tested, reference;
    uint64_t random;
} checker;

static void describe(const conv_config *config) {
    be_graph conv = conv_size_graph(config, 0), matmul = conv_contraction_graph(&conv);
    log_line("convolution: %s * %s -> %s", shape_format(&conv.a).text, shape_format(&conv.b).text,
             shape_format(&conv.out).text);
    log_line("contraction: %s * %s -> %s", shape_format(&matmul.a).text,
             shape_format(&matmul.b).text, shape_format(&matmul.out).text);
}

static void generate(const conv_config *config, const char *dir) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/sizes.yaml", dir);
    FILE *file = fopen(path, "w");
    if (!file)
        fail(FAIL_INPUT, "%s: %s", path, strerror(errno));
    size_t count = conv_size_count(config);
    for (size_t i = 0; i < count; i++) {
        be_graph graph = conv_size_graph(config, i);
        fprintf(file, "- {input: %s, filters: %s, output: %s}\n", shape_format(&graph.a).text,
                shape_format(&graph.b).text, shape_format(&graph.out).text);
    }
    if (ferror(file) || fclose(file) != 0)
        fail(FAIL_INPUT, "%s: %s", path, strerror(errno));
    log_line("generated %d problem sizes at level %d", (int)count, config->problem_level);
}

static void save(const checker *c, size_t index, const char *name, const tensor *t) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/%d-%s.npy", c->opts->files[1], (int)index, name);
    npy_write(path, t);
}

/* Catches a kernel that adds to its output, or leaves part of it unwritten. */
static bool is_repeatable(const be_program *program, const be_graph *graph, const tensor *input,
                          const tensor *filters, const tensor *first) {
    tensor second = tensor_new(graph->dtype, graph->out);
    memset(second.data, 0x55, tensor_bytes(&second));
    program_run(program, graph, input, filters, &second);
    bool same = tensor_close(&second, first, 0, 0);
    tensor_free(&second);
    return same;
}

static bool agrees(const be_graph *graph, const tensor *actual, tensor expected) {
    bool same = graph_results_agree(graph, actual, &expected);
    tensor_free(&expected);
    return same;
}

static void check_size(checker *c, size_t index) {
    be_graph graph = conv_size_graph(c->config, index), any_kernel = graph;
    any_kernel.kernel = NULL;
    tensor input = tensor_random(graph.dtype, graph.a, &c->random);
    tensor filters = tensor_random(graph.dtype, graph.b, &c->random);
    tensor output = tensor_new(graph.dtype, graph.out);
    be_program program = plugin_build(&c->tested, &graph);
    program_run(&program, &graph, &input, &filters, &output);

    const char *differs_from = NULL;
    if (!c->config->skip_assertions && !is_repeatable(&program, &graph, &input, &filters, &output))
        differs_from = "its own second run";
    else if (!agrees(&graph, &output, plugin_execute(&c->reference, &any_kernel, &input, &filters)))
        differs_from = "the reference";
    else if (c->config->mode == CONV_CONTRACTION &&
             !agrees(&graph, &output, conv_by_contraction(&c->reference, &graph, &input, &filters)))
        differs_from = "the contraction form";

    if (differs_from || c->opts->save) {
        save(c, index, "input", &input);
        save(c, index, "filters", &filters);
        save(c, index, "output", &output);
    }
    if (differs_from)
        fail(FAIL_MISMATCH, "size %d (%s * %s) differs from %s", (int)index,
             shape_format(&graph.a).text, shape_format(&graph.b).text, differs_from);
    tensor_free(&input);
    tensor_free(&filters);
    tensor_free(&output);
}

static void check(const options *opts, const conv_config *config) {
    checker c = {.opts = opts, .config = config, .random = parse_seed(opts->seed)};
    c.tested = plugin_load(options_require("--plugin", opts->plugin), opts->fallback);
    c.reference = plugin_load(options_require("--verify", opts->verify), NULL);
    log_line("assertions: %s", config->skip_assertions ? "off" : "on");
    size_t count = conv_size_count(config);
    for (size_t i = 0; i < count; i++)
        check_size(&c, i);
    log_line("%d problem sizes match the reference%s", (int)count,
             config->mode == CONV_CONTRACTION ? " and the contraction form" : "");
}

void command_conv(const options *opts) {
    options_expect_files(opts, 2);
    conv_config config = conv_config_read(opts->files[0]);
    describe(&config);
    if (config.mode >= CONV_GENERATE)
        generate(&config, opts->files[1]);
    if (config.mode >= CONV_REFERENCE)
        check(opts, &config);
}
