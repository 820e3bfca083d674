/* One dot product for each filter row, which NHWC keeps contiguous. Suits few channels. */
#include "conv.h"

bool simd_conv_rows(const simd_job *job) {
    be_conv d = be_conv_of(job->graph);
    for (ptrdiff_t pixel = 0; pixel < d.n * d.oh * d.ow; pixel++) {
        conv_window w = conv_window_at(&d, pixel);
        if (w.kx0 >= w.kx1)
            continue;
        for (ptrdiff_t o = 0; o < d.o; o++)
            for (ptrdiff_t ky = w.ky0; ky < w.ky1; ky++)
                job->vectors->dot(job->acc + pixel * d.o + o,
                                  conv_input(job, &d, w.n, w.top + ky, w.left + w.kx0),
                                  conv_tap(job, &d, o, ky, w.kx0), (w.kx1 - w.kx0) * d.c);
    }
    return true;
}
