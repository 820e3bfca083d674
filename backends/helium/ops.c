/* The operators' outer loops, for either set of kernels. */
#include "kernels.h"

#include <stdlib.h>

static void mean(const kernels *k, const be_shape *shape, const int8_t *a, int8_t *out,
                 scaling scale) {
    int pixels = shape->dims[1] * shape->dims[2], channels = shape->dims[3];
    for (int n = 0; n < shape->dims[0]; n++)
        k->sum_columns(a + n * pixels * channels, out + n * channels, pixels, channels, scale);
}

static bool matmul(const kernels *k, const be_graph *graph, const int8_t *a, const int8_t *b,
                   int8_t *out, scaling scale) {
    int rows = graph->a.dims[0], depth = graph->b.dims[0], columns = graph->b.dims[1];
    /* A dot product needs each column of b in one piece. */
    int8_t *gathered = malloc(depth);
    if (!gathered)
        return false;
    for (int column = 0; column < columns; column++) {
        for (int i = 0; i < depth; i++)
            gathered[i] = b[i * columns + column];
        for (int row = 0; row < rows; row++)
            out[row * columns + column] = rescale(k->dot(a + row * depth, gathered, depth), scale);
    }
    free(gathered);
    return true;
}

/* The filter positions along one axis that lie on the image, and not on its padding. */
typedef struct {
    ptrdiff_t first, count;
} span;

static span clip(ptrdiff_t origin, ptrdiff_t filter, ptrdiff_t image) {
    ptrdiff_t first = origin < 0 ? -origin : 0;
    ptrdiff_t end = origin + filter > image ? image - origin : filter;
    return (span){first, end - first};
}

/* All channels of the output pixel whose window starts at row y and column x of the image. */
static void conv_pixel(const kernels *k, const be_conv *d, const int8_t *image,
                       const int8_t *filters, ptrdiff_t y, ptrdiff_t x, int8_t *out,
                       scaling scale) {
    span rows = clip(y, d->kh, d->h), columns = clip(x, d->kw, d->w);
    if (columns.count <= 0)
        rows.count = 0;
    ptrdiff_t window = ((y + rows.first) * d->w + x + columns.first) * d->c;
    for (ptrdiff_t o = 0; o < d->o; o++) {
        ptrdiff_t filter = ((o * d->kh + rows.first) * d->kw + columns.first) * d->c;
        int32_t sum = 0;
        /* A row of the window is contiguous, in the image and in the filter. */
        for (ptrdiff_t row = 0; row < rows.count; row++)
            sum += k->dot(image + (window + row * d->w * d->c),
                          filters + (filter + row * d->kw * d->c), columns.count * d->c);
        out[o] = rescale(sum, scale);
    }
}

static void conv2d(const kernels *k, be_conv d, const int8_t *a, const int8_t *b, int8_t *out,
                   scaling scale) {
    for (ptrdiff_t n = 0; n < d.n; n++)
        for (ptrdiff_t y = 0; y < d.oh; y++)
            for (ptrdiff_t x = 0; x < d.ow; x++, out += d.o)
                conv_pixel(k, &d, a + n * d.h * d.w * d.c, b, y * d.stride - d.pad,
                           x * d.stride - d.pad, out, scale);
}

bool helium_run(const kernels *k, const be_graph *graph, const int8_t *a, const int8_t *b,
                int8_t *out) {
    scaling scale = {graph->multiplier, graph->shift};
    switch (graph->op) {
    case BE_ADD:
        k->add(a, b, out, (int)be_count(&graph->out), scale);
        break;
    case BE_MEAN:
        mean(k, &graph->a, a, out, scale);
        break;
    case BE_MATMUL:
        return matmul(k, graph, a, b, out, scale);
    case BE_CONV2D:
        conv2d(k, be_conv_of(graph), a, b, out, scale);
        break;
    }
    return true;
}
