"""Checks the installed package against NumPy."""

import numpy as np
import pytest
from norm_ops import rms_norm


def test_against_numpy():
    chance = np.random.default_rng(0)
    x = chance.standard_normal((2, 64, 5), np.float32).swapaxes(1, 2)
    weight = chance.standard_normal(64, np.float32)
    expected = x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-6) * weight
    np.testing.assert_allclose(rms_norm(x, weight), expected, rtol=1e-4)


def test_zeros_stay_zeros():
    assert not rms_norm(np.zeros((1, 4), np.float32), np.ones(4, np.float32)).any()


def test_short_weight_is_refused():
    with pytest.raises(ValueError, match="weight must have 4 elements"):
        rms_norm(np.ones((1, 4), np.float32), np.ones(3, np.float32))
