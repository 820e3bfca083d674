/* --quantize-io: f32 files around an i8 graph, converted in place by an op library. */
#ifndef HOST_QUANTIZE_H
#define HOST_QUANTIZE_H

#include "op_library_abi.h"
#include "tensor.h"

void quantize_input(const be_op_library *library, tensor *t);
void dequantize_output(const be_op_library *library, be_op op, tensor *t);

#endif
