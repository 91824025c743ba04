"""The whole table of samples on JAX, in float32 and with x64, and compiled."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import clove
from clove.testing.conformance import check_sample
from clove.testing.samples import SAMPLES

FIRST_OF_EACH = [
    *{s.name: s for s in SAMPLES[::-1] if s.variables and s.name != "F.dropout"}.values()
]


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_float32_agrees_with_numpy(sample):
    check_sample(sample, "jax", np.float32)


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_x64_agrees_with_numpy(sample):
    with jax.enable_x64(True):
        check_sample(sample, "jax", np.float64)


@pytest.mark.parametrize("sample", FIRST_OF_EACH, ids=repr)
def test_each_function_and_its_gradient_compile(sample):
    def f(*xs):
        return sum(clove.sin(y * 1.0).sum() for y in sample.run(*xs))

    both = clove.value_and_grad(f, tuple(range(len(sample.variables))))
    value, gradients = both(*sample.variables)
    with clove.use_backend("jax"):
        found, found_gradients = clove.jit(both)(*sample.variables)
    for got, right in zip([found, *found_gradients], [value, *gradients], strict=True):
        assert_allclose(got.numpy(), right.numpy(), rtol=1e-3, atol=1e-4)
