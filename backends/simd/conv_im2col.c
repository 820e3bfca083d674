/* Gathers each window into a padded patch, so that a whole filter is one dot product. */
#include "conv.h"

#include <stdlib.h>
#include <string.h>

bool simd_conv_im2col(const simd_job *job) {
    be_conv d = be_conv_of(job->graph);
    size_t length = d.kh * d.kw * d.c, tap_bytes = d.c * job->size;
    char *patch = malloc(length * job->size);
    if (!patch)
        return false;
    for (ptrdiff_t pixel = 0; pixel < d.n * d.oh * d.ow; pixel++) {
        conv_window w = conv_window_at(&d, pixel);
        memset(patch, 0, length * job->size);
        for (ptrdiff_t ky = w.ky0; ky < w.ky1; ky++)
            for (ptrdiff_t kx = w.kx0; kx < w.kx1; kx++)
                memcpy(patch + (ky * d.kw + kx) * tap_bytes,
                       conv_input(job, &d, w.n, w.top + ky, w.left + kx), tap_bytes);
        for (ptrdiff_t o = 0; o < d.o; o++)
            job->vectors->dot(job->acc + pixel * d.o + o, patch, conv_tap(job, &d, o, 0, 0),
                              length);
    }
    free(patch);
    return true;
}
