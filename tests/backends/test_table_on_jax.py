"""The whole table of samples on JAX, in float32 and with x64, and compiled."""

import jax
import numpy as np
import pytest

from clove.testing.conformance import check_sample
from clove.testing.samples import SAMPLES


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_float32_agrees_with_numpy(sample):
    check_sample(sample, "jax", np.float32)


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_x64_agrees_with_numpy(sample):
    with jax.enable_x64(True):
        check_sample(sample, "jax", np.float64)
