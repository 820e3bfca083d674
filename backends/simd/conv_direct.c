/* One dot product over the channels for each tap. Needs no memory of its own. */
#include "conv.h"

bool simd_conv_direct(const simd_job *job) {
    be_conv d = be_conv_of(job->graph);
    for (ptrdiff_t pixel = 0; pixel < d.n * d.oh * d.ow; pixel++) {
        conv_window w = conv_window_at(&d, pixel);
        for (ptrdiff_t o = 0; o < d.o; o++)
            for (ptrdiff_t ky = w.ky0; ky < w.ky1; ky++)
                for (ptrdiff_t kx = w.kx0; kx < w.kx1; kx++)
                    job->vectors->dot(job->acc + pixel * d.o + o,
                                      conv_input(job, &d, w.n, w.top + ky, w.left + kx),
                                      conv_tap(job, &d, o, ky, kx), d.c);
    }
    return true;
}
