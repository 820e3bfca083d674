// sample::rescale.out for ExecuTorch's runtime, which runs the exported program.
#include "rescale.h"

#include <executorch/extension/kernel_util/make_boxed_from_unboxed_functor.h>
#include <executorch/runtime/kernel/kernel_includes.h>

namespace {

using executorch::aten::ScalarType;
using executorch::aten::Tensor;
using executorch::runtime::KernelRuntimeContext;

Tensor &rescale_out(KernelRuntimeContext &context, const Tensor &x, int64_t multiplier,
                    int64_t shift, Tensor &out) {
    if (x.scalar_type() != ScalarType::Int || out.scalar_type() != ScalarType::Char ||
        x.numel() != out.numel() || !sample::is_valid_scale(multiplier, shift)) {
        context.fail(executorch::runtime::Error::InvalidArgument);
        return out;
    }
    sample::rescale(x.const_data_ptr<int32_t>(), out.mutable_data_ptr<int8_t>(), out.numel(),
                    multiplier, shift);
    return out;
}

} // namespace

EXECUTORCH_LIBRARY(sample, "rescale.out", rescale_out);
