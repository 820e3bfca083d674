"""RMS normalisation, computed by the operator library beside this file."""

from pathlib import Path

import numpy as np
import tvm_ffi
from numpy.typing import NDArray

_library = tvm_ffi.load_module(str(Path(__file__).with_name("libnorm_ops.so")))


def rms_norm(
    x: NDArray[np.float32], weight: NDArray[np.float32], epsilon: float = 1e-6
) -> NDArray[np.float32]:
    """Scales `x` to a root mean square of 1 along its last axis, and then by `weight`."""
    rows = np.ascontiguousarray(x).reshape(-1, x.shape[-1])
    out = np.empty_like(rows)
    _library.rms_norm(rows, np.ascontiguousarray(weight), epsilon, out)
    return out.reshape(x.shape)
