"""Writes seeded pairs of tensors, and prints each one's flags and NumPy's verdict on it."""

import sys
import warnings
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "g"] + ["f2", "f4", "f4", "f8"] * 3
SHAPES = [(), (0,), (1,), (7,), (3, 0), (3, 4), (4, 3), (2, 3, 4), (130, 130)]


def fails_only_here(actual: Array, reference: Array) -> bool:
    """NumPy lets a scalar stand for any shape, and accepts two tensors without a finite value."""
    return actual.shape != reference.shape or bool(actual.size and not np.isfinite(actual).any())


def clear_padding(tensor: Array) -> None:
    """NumPy leaves whatever was in memory beside an x87 number."""
    if tensor.itemsize == 16 and np.finfo("g").nmant == 63:
        elements = tensor.reshape(-1, order="A").view("u1").reshape(-1, 16)
        elements[:, slice(6) if tensor.dtype.byteorder == ">" else slice(10, 16)] = 0


def main(count: int) -> None:
    warnings.simplefilter("ignore")
    chance = np.random.default_rng(0)
    for number in range(count):
        shape = SHAPES[chance.integers(len(SHAPES))]
        rtol, atol = chance.choice([0, 1e-7, 1e-5, 1e-2]), chance.choice([0, 1e-8, 1e-3, 1])
        reference = np.array(chance.normal(size=shape) * chance.choice([1e-6, 1, 50, 6e4]))
        actual = reference.copy()
        if actual.size:
            # Near the limit, where rounding decides.
            place = chance.integers(actual.size)
            limit = atol + rtol * abs(reference.flat[place])
            actual.flat[place] += limit * chance.choice([0, 0.5, 0.999, 1, 1.001, 2, -1])
            for tensor in (actual, reference) if chance.random() < 0.2 else ():
                tensor.flat[place] = chance.choice([np.nan, np.nan, np.inf, np.inf, -np.inf, 1])
        pair = [actual, reference]
        if chance.random() < 0.1:
            pair[chance.integers(2)] = np.zeros(SHAPES[chance.integers(len(SHAPES))])
        dtype = chance.choice(TYPES)
        for side, name in enumerate("ab"):
            dtype = chance.choice(TYPES) if chance.random() < 0.15 else dtype
            stored = np.dtype(dtype).newbyteorder(chance.choice(["<", "<", ">"]))
            pair[side] = pair[side].astype(stored, order=chance.choice(["C", "C", "F"]))
            clear_padding(pair[side])
            np.save(f"{number}{name}.npy", pair[side])
        try:
            np.testing.assert_allclose(pair[0], pair[1], rtol=float(rtol), atol=float(atol))
            verdict = int(fails_only_here(pair[0], pair[1]))
        except AssertionError:
            verdict = 1
        print(verdict, f"{number}a.npy {number}b.npy --rtol {rtol} --atol {atol}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
