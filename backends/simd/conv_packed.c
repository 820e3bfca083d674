/* Repacks the filters as [KH,KW,C,O] and vectorises across them. Suits many filters. */
#include "conv.h"

#include <stdlib.h>
#include <string.h>

static char *pack_filters(const simd_job *job, const be_conv *d) {
    ptrdiff_t length = d->kh * d->kw * d->c;
    char *packed = malloc(length * d->o * job->size);
    if (!packed)
        return NULL;
    for (ptrdiff_t i = 0; i < length; i++)
        for (ptrdiff_t o = 0; o < d->o; o++)
            memcpy(packed + (i * d->o + o) * job->size, job->b + (o * length + i) * job->size,
                   job->size);
    return packed;
}

bool simd_conv_packed(const simd_job *job) {
    be_conv d = be_conv_of(job->graph);
    char *packed = pack_filters(job, &d);
    if (!packed)
        return false;
    for (ptrdiff_t pixel = 0; pixel < d.n * d.oh * d.ow; pixel++) {
        conv_window w = conv_window_at(&d, pixel);
        for (ptrdiff_t ky = w.ky0; ky < w.ky1; ky++) {
            for (ptrdiff_t kx = w.kx0; kx < w.kx1; kx++) {
                const char *input = conv_input(job, &d, w.n, w.top + ky, w.left + kx);
                const char *tap = packed + (ky * d.kw + kx) * d.c * d.o * job->size;
                for (ptrdiff_t c = 0; c < d.c; c++)
                    job->vectors->axpy(job->acc + pixel * d.o, input + c * job->size,
                                       tap + c * d.o * job->size, d.o);
            }
        }
    }
    free(packed);
    return true;
}
