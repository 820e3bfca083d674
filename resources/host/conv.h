/* The parts of `host conv`, which checks one kind of convolution over many problem sizes. */
#ifndef HOST_CONV_H
#define HOST_CONV_H

#include "plugin.h"

/* Each mode also does the work of those before it. */
typedef enum { CONV_DESCRIBE, CONV_GENERATE, CONV_REFERENCE, CONV_CONTRACTION } conv_mode;

typedef struct {
    conv_mode mode;
    be_dtype dtype;
    int32_t kh, kw, stride, pad;
    int32_t problem_level;
    bool skip_assertions;
    char kernel[32]; /* empty: the backend's choice */
} conv_config;

conv_config conv_config_read(const char *path);

size_t conv_size_count(const conv_config *config);
/* The graph for one problem size. It points into `config`. */
be_graph conv_size_graph(const conv_config *config, size_t index);

/* The matmul graph that computes the same numbers as a conv2d graph. */
be_graph conv_contraction_graph(const be_graph *conv);
/* Computes a convolution by im2col and the plugin's matmul. */
tensor conv_by_contraction(const plugin *p, const be_graph *conv, const tensor *input,
                           const tensor *filters);

#endif
