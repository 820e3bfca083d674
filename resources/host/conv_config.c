/* Reads the configuration: the subset of YAML that is `key: value` lines and comments. */
#include "conv.h"
#include "log.h"
#include "parse.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static conv_mode parse_mode(const char *text) {
    static const char *const names[] = {"describe", "generate", "reference", "contraction"};
    for (conv_mode mode = CONV_DESCRIBE; mode <= CONV_CONTRACTION; mode++)
        if (strcmp(text, names[mode]) == 0)
            return mode;
    fail(FAIL_INPUT, "mode: '%s' is not describe, generate, reference or contraction", text);
}

static void set_filter(conv_config *config, const char *text) {
    be_shape filter = parse_shape("filter", text);
    if (filter.rank != 2 || filter.dims[0] > 16 || filter.dims[1] > 16)
        fail(FAIL_INPUT, "filter: '%s' is not from 1x1 to 16x16", text);
    config->kh = filter.dims[0];
    config->kw = filter.dims[1];
}

static bool set_key(conv_config *config, const char *key, const char *value) {
    if (strcmp(key, "mode") == 0)
        config->mode = parse_mode(value);
    else if (strcmp(key, "dtype") == 0)
        config->dtype = parse_dtype(value);
    else if (strcmp(key, "filter") == 0)
        set_filter(config, value);
    else if (strcmp(key, "stride") == 0)
        config->stride = parse_int(key, value, 1, 16);
    else if (strcmp(key, "pad") == 0)
        config->pad = parse_int(key, value, 0, 16);
    else if (strcmp(key, "problem_level") == 0)
        config->problem_level = parse_int(key, value, 1, 3);
    else if (strcmp(key, "skip_assertions") == 0)
        config->skip_assertions = parse_int(key, value, 0, 1);
    else if (strcmp(key, "kernel") == 0)
        snprintf(config->kernel, sizeof config->kernel, "%s", value);
    else
        return false;
    return true;
}

conv_config conv_config_read(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file)
        fail(FAIL_INPUT, "%s: %s", path, strerror(errno));
    conv_config config = {.mode = CONV_REFERENCE, .stride = 1, .problem_level = 1};
    char line[256];
    for (int number = 1; fgets(line, sizeof line, file); number++) {
        line[strcspn(line, "#")] = '\0';
        if (line[strspn(line, " \t\r\n")] == '\0')
            continue;
        char key[32], value[32], extra;
        if (sscanf(line, " %31[a-z_]: %31s %c", key, value, &extra) != 2)
            fail(FAIL_INPUT, "%s:%d: expected 'key: value'", path, number);
        if (!set_key(&config, key, value))
            fail(FAIL_INPUT, "%s:%d: unknown key '%s'", path, number, key);
    }
    fclose(file);
    if (config.kh == 0)
        fail(FAIL_INPUT, "%s: 'filter' is required", path);
    return config;
}
