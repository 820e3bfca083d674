"""Checks the operator library against NumPy, through TVM FFI's own loader."""

import os

import numpy as np
import pytest
import tvm_ffi


@pytest.fixture(scope="module")
def ops():
    return tvm_ffi.load_module(os.environ["XTASK_PLUGIN"])


def random(*shape):
    return np.random.uniform(-1, 1, shape).astype(np.float32)


def unwritten(*shape):
    return np.full(shape, np.nan, np.float32)


@pytest.mark.parametrize("rows, inner, columns", [(1, 1, 1), (3, 5, 2), (32, 65, 17), (2, 0, 3)])
def test_matmul(ops, rows, inner, columns):
    a, b, out = random(rows, inner), random(inner, columns), unwritten(rows, columns)
    ops.matmul(a, b, out)
    np.testing.assert_allclose(out, a @ b, atol=1e-5)


def test_strided_inputs(ops):
    a, b, out = random(4, 3).T, random(8, 5)[::2, 1:], unwritten(3, 4)
    ops.matmul(a, b, out)
    np.testing.assert_allclose(out, a @ b, atol=1e-5)


@pytest.mark.parametrize("offset", [0, 500, -500])
def test_softmax(ops, offset):
    x, out = random(4, 9) + offset, unwritten(4, 9)
    ops.softmax(x, out)
    powers = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize(
    "b, error, message",
    [
        pytest.param(np.ones((3, 2), np.int32), TypeError, "b must be float32", id="type"),
        pytest.param(np.ones(3, np.float32), ValueError, "b must be a matrix", id="rank"),
        pytest.param(np.ones((4, 2), np.float32), ValueError, "b must be 3x2, not 4x2", id="shape"),
    ],
)
def test_refuses(ops, b, error, message):
    out = unwritten(2, 2)
    with pytest.raises(error, match=message):
        ops.matmul(random(2, 3), b, out)
    assert np.isnan(out).all()

    # The error must leave the library usable.
    ops.matmul(np.ones((2, 3), np.float32), np.ones((3, 2), np.float32), out)
    assert (out == 3).all()
