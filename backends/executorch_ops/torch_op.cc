// sample::rescale for PyTorch, which exporting needs ahead of time.
#include "rescale.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

namespace {

at::Tensor allocate(const at::Tensor &x, int64_t multiplier, int64_t shift) {
    TORCH_CHECK(x.scalar_type() == at::kInt, "rescale takes int32");
    TORCH_CHECK(sample::is_valid_scale(multiplier, shift), "multiplier or shift out of range");
    return at::empty_symint(x.sym_sizes(), x.options().dtype(at::kChar));
}

at::Tensor rescale(const at::Tensor &x, int64_t multiplier, int64_t shift) {
    at::Tensor out = allocate(x, multiplier, shift), dense = x.contiguous();
    sample::rescale(dense.const_data_ptr<int32_t>(), out.mutable_data_ptr<int8_t>(), out.numel(),
                    multiplier, shift);
    return out;
}

at::Tensor &rescale_out(const at::Tensor &x, int64_t multiplier, int64_t shift, at::Tensor &out) {
    out.resize_(x.sizes()).copy_(rescale(x, multiplier, shift));
    return out;
}

} // namespace

// ExecuTorch plans all memory itself, so it lowers only operators that have an `out` variant.
TORCH_LIBRARY(sample, m) {
    m.def("rescale(Tensor x, int multiplier, int shift) -> Tensor");
    m.def("rescale.out(Tensor x, int multiplier, int shift, *, Tensor(a!) out) -> Tensor(a!)");
}

TORCH_LIBRARY_IMPL(sample, CPU, m) {
    m.impl("rescale", rescale);
    m.impl("rescale.out", rescale_out);
}

TORCH_LIBRARY_IMPL(sample, Meta, m) { m.impl("rescale", allocate); }
