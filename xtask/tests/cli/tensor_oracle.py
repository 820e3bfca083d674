"""Writes tensors with the real libraries, and prints as JSON what those make of them."""

import json
import sys
import warnings
from typing import Any

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

Array = np.ndarray[Any, Any]

IN_SAFETENSORS = [
    *("bfloat16", "float16", "float32", "float64", "complex64", "int8", "uint8", "int16", "int32"),
    *("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"),
]
SHAPES = [(), (1,), (7,), (3, 4), (2, 3, 5), (1025,), (130, 130)]


def patterns() -> list[str]:
    """Every pattern of every narrow type, beside its values as doubles. Returns flags that pass."""
    exported = [getattr(ml_dtypes, name) for name in dir(ml_dtypes)]
    types: list[Any] = [
        it for it in exported if isinstance(it, type) and issubclass(it, np.generic)
    ]
    lines = []
    for kind in [*types, "float16", "int8", "uint8", "int16", "uint16"]:
        dtype = np.dtype(kind)
        if dtype.itemsize > 2:
            continue
        name = dtype.name
        every = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
        np.save(f"{name}.doubles.npy", every.astype(np.float64))
        np.save(f"{name}.npy", every)
        every.tofile(f"{name}.bin")
        written = [f"{name}.npy --dtype {name}", f"{name}.bin --dtype {name}"]
        if name in [*IN_SAFETENSORS, "float8_e8m0fnu"]:
            save_file({"every": every}, f"{name}.safetensors")
            written.append(f"{name}.safetensors")
        lines += [f"{file} {name}.doubles.npy --rtol 0" for file in written]
    return lines


def measures(actual: Array, reference: Array) -> dict[str, float | None]:
    """By the rules of docs/tensors.md, for rtol = 2^-5 and atol = 2^-10. None is not finite."""
    ours, theirs = (tensor.astype(np.complex128).ravel() for tensor in (actual, reference))
    same = (ours == theirs) | np.isnan(ours) & np.isnan(theirs)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.all(same | finite):
        return dict.fromkeys(["max_abs", "max_rel", "cosine", "snr_db"])
    ours, theirs = ours[finite], theirs[finite]
    error, norm = np.abs(ours - theirs), np.linalg.norm
    lengths = norm(ours) * norm(theirs)
    cosine = np.vdot(ours, theirs).real / lengths if lengths else 0
    found = {
        "max_abs": error.max(initial=0),
        "max_rel": (error / np.abs(theirs)).max(where=theirs != 0, initial=0),
        "cosine": cosine if error.any() else 1,
        "snr_db": 20 * np.log10(norm(theirs) / norm(error)),
    }
    # NumPy's own floats are judged in their own precision, which tensor_pairs.py covers.
    if reference.dtype.name not in ("float16", "float32", "complex64"):
        found["mismatch"] = np.sum(error > 2**-10 + 2**-5 * np.abs(theirs)) / actual.size
    return {name: float(value) if np.isfinite(value) else None for name, value in found.items()}


def pairs() -> list[dict[str, float | None]]:
    """Seeded pairs of any two types, in each format that holds several tensors."""
    chance = np.random.default_rng(0)
    sides: list[dict[str, Array]] = [{}, {}]
    for number in range(600):
        shape = SHAPES[chance.integers(len(SHAPES))]
        values = chance.normal(size=shape) + 1j * chance.normal(size=shape)
        values *= chance.choice([0, 1e-3, 1, 1, 20])
        name = chance.choice(IN_SAFETENSORS)
        special = chance.choice([np.nan, np.inf, -np.inf, 0])
        has_special = chance.random() < 0.2
        for side in sides:
            name = chance.choice(IN_SAFETENSORS) if chance.random() < 0.4 else name
            noisy = np.array(values + chance.choice([0, 0, 1e-3, 0.1]) * chance.normal(size=shape))
            if has_special and chance.random() < 0.8:
                noisy.flat[-1] = special
            kept = noisy if name == "complex64" else noisy.real
            side[f"layer{number}"] = kept.astype(name, order="C")
    save_file(sides[0], "actual.safetensors")
    save_file(sides[1], "reference.safetensors")
    # A .npz cannot say which float8 it holds. Widening changes no value.
    widened: dict[str, Any] = {
        name: np.array(tensor, "f4" if "float8" in tensor.dtype.name else None, order="F")
        for name, tensor in sides[0].items()
    }
    np.savez("actual.npz", **widened)
    np.savez_compressed("compressed.npz", **widened)
    return list(map(measures, sides[0].values(), sides[1].values()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(patterns() if sys.argv[1] == "patterns" else pairs()))
