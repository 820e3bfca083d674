/* Index arithmetic that the convolution kernels share. */
#ifndef SIMD_CONV_H
#define SIMD_CONV_H

#include "kernels.h"

/* Where the filter lies for one output pixel. Only taps in [ky0, ky1) x [kx0, kx1) meet the
 * image; the others meet padding. */
typedef struct {
    ptrdiff_t n, top, left, ky0, ky1, kx0, kx1;
} conv_window;

static inline conv_window conv_window_at(const be_conv *d, ptrdiff_t pixel) {
    conv_window w;
    w.n = pixel / (d->oh * d->ow);
    w.top = pixel / d->ow % d->oh * d->stride - d->pad;
    w.left = pixel % d->ow * d->stride - d->pad;
    w.ky0 = w.top < 0 ? -w.top : 0;
    w.kx0 = w.left < 0 ? -w.left : 0;
    w.ky1 = w.top + d->kh > d->h ? d->h - w.top : d->kh;
    w.kx1 = w.left + d->kw > d->w ? d->w - w.left : d->kw;
    return w;
}

/* The channels of one input pixel. */
static inline const char *conv_input(const simd_job *job, const be_conv *d, ptrdiff_t n,
                                     ptrdiff_t y, ptrdiff_t x) {
    return job->a + ((n * d->h + y) * d->w + x) * d->c * job->size;
}

/* The channels of one tap of filter `o`. */
static inline const char *conv_tap(const simd_job *job, const be_conv *d, ptrdiff_t o, ptrdiff_t ky,
                                   ptrdiff_t kx) {
    return job->b + ((o * d->kh + ky) * d->kw + kx) * d->c * job->size;
}

#endif
