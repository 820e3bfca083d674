/* The operators that the host needs for --quantize-io. */
#include "op_library_abi.h"

#include <math.h>

static void quantize(const void *in, void *out, size_t count, float step) {
    for (size_t i = 0; i < count; i++) {
        double units = floor((double)((const float *)in)[i] / step + 0.5);
        ((int8_t *)out)[i] = (int8_t)(isnan(units) ? 0 : fmin(fmax(units, INT8_MIN), INT8_MAX));
    }
}

static void dequantize(const void *in, void *out, size_t count, float step) {
    for (size_t i = 0; i < count; i++)
        ((float *)out)[i] = ((const int8_t *)in)[i] * step;
}

const be_op_library *op_library_register(void) {
    static const be_library_op ops[] = {{"quantize", quantize}, {"dequantize", dequantize}};
    static const be_op_library library = {BE_ABI_VERSION, "quantized_ops", ops,
                                          sizeof ops / sizeof *ops};
    return &library;
}
