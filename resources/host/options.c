#include "options.h"

#include "log.h"

#include <string.h>

static const char **value_option(options *opts, const char *name) {
    const struct {
        const char *name;
        const char **value;
    } table[] = {
        {"--plugin", &opts->plugin}, {"--fallback", &opts->fallback},
        {"--verify", &opts->verify}, {"--op-library", &opts->op_library},
        {"--kernel", &opts->kernel}, {"--out", &opts->out},
        {"--dtype", &opts->dtype},   {"--shape", &opts->shape},
        {"--values", &opts->values}, {"--seed", &opts->seed},
        {"--scale", &opts->scale},   {"--stride", &opts->stride},
        {"--pad", &opts->pad},       {"--atol", &opts->atol},
        {"--time", &opts->time},
    };
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (strcmp(name, table[i].name) == 0)
            return table[i].value;
    fail(FAIL_INPUT, "unknown option %s: see --help", name);
}

options options_parse(int argc, char **argv) {
    options opts = {
        .shape = "1x4x4x8", .seed = "0", .scale = "1", .stride = "1", .pad = "0", .atol = "0"};
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (strcmp(word, "--quantize-io") == 0) {
            opts.quantize_io = true;
        } else if (strcmp(word, "--save") == 0) {
            opts.save = true;
        } else if (strcmp(word, "--help") == 0) {
            opts.help = true;
        } else if (word[0] == '-') {
            const char **value = value_option(&opts, word);
            if (++i == argc)
                fail(FAIL_INPUT, "%s needs a value", word);
            *value = argv[i];
        } else if (!opts.command) {
            opts.command = word;
        } else if (opts.file_count < 2) {
            opts.files[opts.file_count++] = word;
        } else {
            fail(FAIL_INPUT, "unexpected argument '%s'", word);
        }
    }
    return opts;
}

void options_expect_files(const options *opts, int count) {
    if (opts->file_count != count)
        fail(FAIL_INPUT, "%s takes %d path(s), not %d", opts->command, count, opts->file_count);
}

const char *options_require(const char *name, const char *value) {
    if (!value)
        fail(FAIL_INPUT, "%s is required", name);
    return value;
}
