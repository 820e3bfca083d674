/* Visits each input pixel once, and adds its share to every output that it reaches. */
#include "conv.h"

/* The output position at which `tap` meets input position `at`, or -1. */
static ptrdiff_t output_position(const be_conv *d, ptrdiff_t at, ptrdiff_t tap, ptrdiff_t extent) {
    ptrdiff_t start = at + d->pad - tap;
    return start >= 0 && start % d->stride == 0 && start / d->stride < extent ? start / d->stride
                                                                              : -1;
}

bool simd_conv_scatter(const simd_job *job) {
    be_conv d = be_conv_of(job->graph);
    for (ptrdiff_t pixel = 0; pixel < d.n * d.h * d.w; pixel++) {
        ptrdiff_t n = pixel / (d.h * d.w), y = pixel / d.w % d.h, x = pixel % d.w;
        const char *input = conv_input(job, &d, n, y, x);
        for (ptrdiff_t ky = 0; ky < d.kh; ky++) {
            for (ptrdiff_t kx = 0; kx < d.kw; kx++) {
                ptrdiff_t oy = output_position(&d, y, ky, d.oh),
                          ox = output_position(&d, x, kx, d.ow);
                if (oy < 0 || ox < 0)
                    continue;
                simd_acc *acc = job->acc + ((n * d.oh + oy) * d.ow + ox) * d.o;
                for (ptrdiff_t o = 0; o < d.o; o++)
                    job->vectors->dot(acc + o, input, conv_tap(job, &d, o, ky, kx), d.c);
            }
        }
    }
    return true;
}
