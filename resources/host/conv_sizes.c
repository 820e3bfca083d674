/* The problem sizes of each level: a grid over batch, image, channels and filter count. */
#include "conv.h"
#include "graph.h"

enum { BATCH, EXTRA_ROWS, EXTRA_COLUMNS, CHANNELS, FILTERS, AXES };

/* A level takes the first few values of each axis. The image is the filter plus the extra rows and
 * columns. Channel and filter counts fall on both sides of the vector widths, 8 and 16. */
static const struct {
    size_t taken[3];
    int32_t values[5];
} GRID[AXES] = {
    [BATCH] = {{1, 1, 2}, {2, 1}},
    [EXTRA_ROWS] = {{1, 2, 3}, {2, 0, 5}},
    [EXTRA_COLUMNS] = {{1, 2, 3}, {3, 0, 4}},
    [CHANNELS] = {{1, 3, 5}, {19, 1, 8, 3, 32}},
    [FILTERS] = {{1, 2, 4}, {9, 1, 8, 17}},
};

size_t conv_size_count(const conv_config *config) {
    size_t count = 1;
    for (int axis = 0; axis < AXES; axis++)
        count *= GRID[axis].taken[config->problem_level - 1];
    return count;
}

be_graph conv_size_graph(const conv_config *config, size_t index) {
    int32_t size[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        size_t taken = GRID[axis].taken[config->problem_level - 1];
        size[axis] = GRID[axis].values[index % taken];
        index /= taken;
    }
    int32_t h = config->kh + size[EXTRA_ROWS], w = config->kw + size[EXTRA_COLUMNS];
    return graph_complete((be_graph){
        .op = BE_CONV2D,
        .dtype = config->dtype,
        .a = {4, {size[BATCH], h, w, size[CHANNELS]}},
        .b = {4, {size[FILTERS], config->kh, config->kw, size[CHANNELS]}},
        .stride = config->stride,
        .pad = config->pad,
        /* Keeps most i8 results clear of saturation, which would hide a wrong sum. */
        .scale = config->dtype == BE_I8 ? 0x1p-10f : 1,
        .kernel = config->kernel[0] ? config->kernel : NULL,
    });
}
