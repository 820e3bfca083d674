/* Convolution in its contraction form: [pixels, taps] x [taps, filters]. */
#include "conv.h"
#include "graph.h"

#include <string.h>

be_graph conv_contraction_graph(const be_graph *conv) {
    be_conv d = be_conv_of(conv);
    int32_t pixels = (int32_t)(d.n * d.oh * d.ow), taps = (int32_t)(d.kh * d.kw * d.c);
    return graph_complete((be_graph){
        .op = BE_MATMUL,
        .dtype = conv->dtype,
        .a = {2, {pixels, taps}},
        .b = {2, {taps, (int32_t)d.o}},
        .scale = conv->scale,
    });
}

/* One row for each output pixel. Padding keeps the zeros that the matrix starts with. */
static tensor im2col(be_conv d, const tensor *input, be_shape shape) {
    tensor patches = tensor_new(input->dtype, shape);
    size_t pixel_bytes = d.c * be_dtype_size(input->dtype);
    char *to = patches.data;
    for (ptrdiff_t row = 0; row < shape.dims[0]; row++) {
        ptrdiff_t n = row / (d.oh * d.ow), oy = row / d.ow % d.oh, ox = row % d.ow;
        for (ptrdiff_t tap = 0; tap < d.kh * d.kw; tap++, to += pixel_bytes) {
            ptrdiff_t y = oy * d.stride + tap / d.kw - d.pad,
                      x = ox * d.stride + tap % d.kw - d.pad;
            if (y >= 0 && y < d.h && x >= 0 && x < d.w)
                memcpy(to, (const char *)input->data + ((n * d.h + y) * d.w + x) * pixel_bytes,
                       pixel_bytes);
        }
    }
    return patches;
}

static tensor transpose(const tensor *filters, be_shape shape) {
    tensor result = tensor_new(filters->dtype, shape);
    size_t size = be_dtype_size(filters->dtype), taps = shape.dims[0], count = shape.dims[1];
    for (size_t tap = 0; tap < taps; tap++)
        for (size_t o = 0; o < count; o++)
            memcpy((char *)result.data + (tap * count + o) * size,
                   (const char *)filters->data + (o * taps + tap) * size, size);
    return result;
}

tensor conv_by_contraction(const plugin *p, const be_graph *conv, const tensor *input,
                           const tensor *filters) {
    be_graph matmul = conv_contraction_graph(conv);
    tensor a = im2col(be_conv_of(conv), input, matmul.a), b = transpose(filters, matmul.b);
    tensor out = plugin_execute(p, &matmul, &a, &b);
    out.shape = conv->out;
    tensor_free(&a);
    tensor_free(&b);
    return out;
}
