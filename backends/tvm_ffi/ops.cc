// Operators on float32 matrices, for any caller that speaks TVM FFI. Each fills its last argument.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/error.h>
#include <tvm/ffi/function.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <limits>

namespace {

using tvm::ffi::TensorView;

// A checked view of a tensor. It follows strides, so a transposed or sliced array needs no copy.
class Matrix {
  public:
    Matrix(const char *name, TensorView tensor) : name_(name), tensor_(tensor) {
        const DLDataType type = tensor.dtype();
        if (type.code != kDLFloat || type.bits != 32 || type.lanes != 1) {
            TVM_FFI_THROW(TypeError) << name << " must be float32";
        }
        if (tensor.device().device_type != kDLCPU || tensor.ndim() != 2) {
            TVM_FFI_THROW(ValueError) << name << " must be a matrix on the CPU";
        }
    }

    int64_t rows() const { return tensor_.size(0); }
    int64_t columns() const { return tensor_.size(1); }

    float &operator()(int64_t row, int64_t column) const {
        char *start = static_cast<char *>(tensor_.data_ptr()) + tensor_.byte_offset();
        const int64_t index = row * tensor_.stride(0) + column * tensor_.stride(1);
        return reinterpret_cast<float *>(start)[index];
    }

    void RequireShape(int64_t wanted_rows, int64_t wanted_columns) const {
        if (rows() != wanted_rows || columns() != wanted_columns) {
            TVM_FFI_THROW(ValueError) << name_ << " must be " << wanted_rows << "x"
                                      << wanted_columns << ", not " << rows() << "x" << columns();
        }
    }

  private:
    const char *name_;
    TensorView tensor_;
};

void LogRun(const char *op, const Matrix &out) {
    std::cerr << "tvm_ffi_ops: run " << op << " " << out.rows() << "x" << out.columns() << "\n";
}

// `out` must not overlap an input.
void Matmul(TensorView a_tensor, TensorView b_tensor, TensorView out_tensor) {
    const Matrix a("a", a_tensor), b("b", b_tensor), out("out", out_tensor);
    b.RequireShape(a.columns(), b.columns());
    out.RequireShape(a.rows(), b.columns());
    LogRun("matmul", out);
    for (int64_t row = 0; row < out.rows(); ++row) {
        for (int64_t column = 0; column < out.columns(); ++column) {
            double sum = 0;
            for (int64_t inner = 0; inner < a.columns(); ++inner) {
                sum += static_cast<double>(a(row, inner)) * b(inner, column);
            }
            out(row, column) = static_cast<float>(sum);
        }
    }
}

// Along each row. `out` may be `x`.
void Softmax(TensorView x_tensor, TensorView out_tensor) {
    const Matrix x("x", x_tensor), out("out", out_tensor);
    out.RequireShape(x.rows(), x.columns());
    LogRun("softmax", out);
    for (int64_t row = 0; row < x.rows(); ++row) {
        // Subtracting the largest value keeps exp() from overflowing.
        float largest = -std::numeric_limits<float>::infinity();
        for (int64_t column = 0; column < x.columns(); ++column) {
            largest = std::max(largest, x(row, column));
        }
        double sum = 0;
        for (int64_t column = 0; column < x.columns(); ++column) {
            out(row, column) = std::exp(x(row, column) - largest);
            sum += out(row, column);
        }
        for (int64_t column = 0; column < x.columns(); ++column) {
            out(row, column) = static_cast<float>(out(row, column) / sum);
        }
    }
}

} // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(matmul, Matmul)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(softmax, Softmax)
