"""The wheel's quantized op library. Nothing here may import the Arm backend, which loads it too."""

import os

import torch
import torch.ao.quantization.fx._decomposed

quantize = torch.ops.quantized_decomposed.quantize_per_tensor


def test_out_variant_follows_the_flag() -> None:
    assert ("out" in quantize.overloads()) == (os.environ["XTASK_OPTION_QUANTIZE_IO"] == "1")


def test_out_variant_quantizes() -> None:
    x = torch.tensor([-100.0, -0.3, 0.0, 0.8, 100.0])
    out = torch.empty(5, dtype=torch.int8)
    quantize.out(x, 0.25, 2, -128, 127, torch.int8, out=out)
    assert out.tolist() == [-128, 1, 2, 5, 127]
