/* The interface between the host program and a library of extra operators. */
#ifndef OP_LIBRARY_ABI_H
#define OP_LIBRARY_ABI_H

#include "backend_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Converts `count` elements. `step` is the real value of one int8 unit. */
typedef void (*be_convert)(const void *in, void *out, size_t count, float step);

/* The host knows two names:
 *   quantize    f32 -> i8: clamp(floor(x / step + 0.5), -128, 127), and 0 for NaN
 *   dequantize  i8 -> f32: x * step
 */
typedef struct {
    const char *name;
    be_convert run;
} be_library_op;

typedef struct {
    uint32_t abi_version;
    const char *name;
    const be_library_op *ops;
    size_t op_count;
} be_op_library;

/* The one symbol that an op library exports. */
BE_EXPORT const be_op_library *op_library_register(void);

#ifdef __cplusplus
}
#endif
#endif
