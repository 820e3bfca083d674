// RMS normalisation of each row of a float32 matrix, for any caller that speaks TVM FFI.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/error.h>
#include <tvm/ffi/function.h>

#include <cmath>
#include <cstdint>

namespace {

using tvm::ffi::TensorView;

float *Data(const char *name, TensorView tensor, int rank) {
    const DLDataType type = tensor.dtype();
    if (type.code != kDLFloat || type.bits != 32 || type.lanes != 1) {
        TVM_FFI_THROW(TypeError) << name << " must be float32";
    }
    if (tensor.device().device_type != kDLCPU || tensor.ndim() != rank || !tensor.IsContiguous()) {
        TVM_FFI_THROW(ValueError) << name << " must be contiguous, on the CPU, of rank " << rank;
    }
    return reinterpret_cast<float *>(static_cast<char *>(tensor.data_ptr()) + tensor.byte_offset());
}

void RmsNorm(TensorView x_tensor, TensorView weight_tensor, double epsilon, TensorView out_tensor) {
    const float *x = Data("x", x_tensor, 2), *weight = Data("weight", weight_tensor, 1);
    float *out = Data("out", out_tensor, 2);
    const int64_t rows = x_tensor.size(0), width = x_tensor.size(1);
    if (weight_tensor.size(0) != width) {
        TVM_FFI_THROW(ValueError) << "weight must have " << width << " elements";
    }
    if (out_tensor.size(0) != rows || out_tensor.size(1) != width) {
        TVM_FFI_THROW(ValueError) << "out must have the shape of x";
    }
    for (int64_t row = 0; row < rows; ++row, x += width, out += width) {
        double squares = 0;
        for (int64_t column = 0; column < width; ++column) {
            squares += static_cast<double>(x[column]) * x[column];
        }
        const double scale = 1 / std::sqrt(squares / width + epsilon);
        for (int64_t column = 0; column < width; ++column) {
            out[column] = static_cast<float>(x[column] * scale * weight[column]);
        }
    }
}

} // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(rms_norm, RmsNorm)
