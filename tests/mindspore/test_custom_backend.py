"""A custom backend, tested as MindSpore's own tests do it. The suite judges the framework's log."""

from pathlib import Path

import mindspore
import numpy as np
import pytest
from mindspore import graph, mint

PLUGIN = Path(__file__).parent / "resources" / "libcustom_backend.so"


@pytest.fixture(scope="module", autouse=True)
def cpu():
    mindspore.set_device("CPU")


def check_against_numpy(**jit_options):
    @mindspore.jit(**jit_options)
    def function(x, y):
        return mint.sin(x) + y

    x, y = np.random.uniform(-1, 1, size=(2, 3, 4)).astype(np.float32)
    actual = function(mindspore.Tensor(x), mindspore.Tensor(y)).asnumpy()
    np.testing.assert_allclose(actual, np.sin(x) + y, atol=1e-4)


@pytest.mark.level0
def test_custom_backend():
    assert graph.register_custom_backend("my_custom_backend", str(PLUGIN))
    check_against_numpy(backend="my_custom_backend")
    check_against_numpy(backend="ms_backend")


@pytest.mark.level1
def test_default_backend():
    check_against_numpy()
