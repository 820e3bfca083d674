/* NumPy's .npy files, version 1: float32 or int8, C order, rank 1 to 4. */
#ifndef HOST_NPY_H
#define HOST_NPY_H

#include "tensor.h"

tensor npy_read(const char *path);
void npy_write(const char *path, const tensor *t);

#endif
