"""Runs a small function under each named MindSpore backend and checks it against NumPy."""

# MindSpore ships no types, and both packages exist only in the SDK's environment.
# mypy: disable-error-code="import-untyped, import-not-found"

import argparse
import os
from typing import NoReturn

import mindspore
import numpy as np
from mindspore import graph, mint


def fail(message: str) -> NoReturn:
    print(f"error: {message}", flush=True)
    # A normal exit would bury the message under dozens of MindSpore's shutdown lines.
    os._exit(1)


def check_backend(backend: str, rng: np.random.Generator) -> None:
    def function(x: mindspore.Tensor, y: mindspore.Tensor) -> mindspore.Tensor:
        return mint.sin(x) + y

    x, y = rng.uniform(-1, 1, size=(2, 3, 4)).astype(np.float32)
    options = {} if backend == "default" else {"backend": backend}
    compiled = mindspore.jit(function, **options)
    actual = compiled(mindspore.Tensor(x), mindspore.Tensor(y)).asnumpy()
    expected = np.sin(x) + y
    if actual.shape != expected.shape or not np.allclose(actual, expected, atol=1e-4):
        fail(f"backend {backend} computed sin(x) + y as\n{actual}\nbut NumPy gives\n{expected}")
    print(f"result matches NumPy under {backend}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="+", help="backend names, or 'default'")
    parser.add_argument("--register", nargs=2, metavar=("NAME", "LIBRARY"))
    parser.add_argument("--device", default="CPU")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    mindspore.set_device(args.device)
    if args.register:
        name, library = args.register
        # A failed load returns False, and using the name afterwards would abort.
        if not graph.register_custom_backend(name, library):
            fail(f"could not register {name} from {library}")
    rng = np.random.default_rng(args.seed)
    for backend in args.backends:
        check_backend(backend, rng)


if __name__ == "__main__":
    main()
