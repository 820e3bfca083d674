"""One operator of backend_abi.h, with seeded inputs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

# With a finer scale, too few sums are ties for a draw to find every kind.
FINEST_TIE_DENOMINATOR = 256
DRAWS = 1000


@dataclass(frozen=True)
class Problem:
    op: str
    dtype: str
    shapes: list[Shape]
    scale: float
    stride: int
    pad: int

    @property
    def total_scale(self) -> float:
        """In single precision, as the host computes it."""
        terms = math.prod(self.shapes[0][1:3]) if self.op == "mean" else 1
        return float(np.float32(self.scale) / np.float32(terms))

    @property
    def multiplier_and_shift(self) -> tuple[int, int]:
        fraction, exponent = math.frexp(self.total_scale)
        return int(fraction * 2**31), 31 - exponent

    def sums(self, inputs: list[Array]) -> Array:
        """The accumulators. They only choose inputs: results come from the reference model."""
        a, b = inputs[0].astype(np.float64), inputs[-1].astype(np.float64)
        if self.op == "add":
            return a + b
        if self.op == "mean":
            return np.asarray(a.sum(axis=(1, 2), keepdims=True))
        if self.op == "matmul":
            return a @ b
        padded = np.pad(a, [(0, 0), (self.pad, self.pad), (self.pad, self.pad), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, b.shape[1:3], axis=(1, 2))
        strided = windows[:, :: self.stride, :: self.stride]
        return np.asarray(np.einsum("nhwcij,oijc->nhwo", strided, b))

    def has_every_tie(self, inputs: list[Array]) -> bool:
        """Unsaturated ties of each sign and parity tell all the usual roundings apart."""
        exact = self.sums(inputs) * self.total_scale
        below = np.floor(exact[(exact % 1 == 0.5) & (np.abs(exact) < 127)])
        return len({(value < 0, value % 2) for value in below.tolist()}) == 4

    def draw(self, seed: int, magnitude: int) -> list[Array]:
        random = np.random.default_rng(seed)
        if self.dtype == "f32":
            return [random.uniform(-1, 1, shape).astype(np.float32) for shape in self.shapes]
        wants_ties = self.total_scale.as_integer_ratio()[1] <= FINEST_TIE_DENOMINATOR
        for _ in range(DRAWS):
            inputs = [random.integers(-magnitude, magnitude, s, np.int8) for s in self.shapes]
            if not wants_ties or self.has_every_tie(inputs):
                return inputs
        raise ValueError(f"{DRAWS} draws gave no inputs with every kind of tie: {self}")
