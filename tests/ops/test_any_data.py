"""Data as users hold it, and shapes and dtypes that nobody thought of."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose

import clove


def read_only(array):
    array.flags.writeable = False
    return array


FORMS = {
    "list": [0, 1, 2],
    "tuple": (0.0, 1.0, 2.0),
    "range": range(3),
    "list of NumPy scalars": [np.float32(0), np.int8(1), np.float64(2)],
    "integers": np.arange(3),
    "unsigned": np.arange(3, dtype=np.uint8),
    "booleans": np.array([False, True, True]),
    "read-only": read_only(np.arange(3.0)),
    "strided": np.array([2.0, 9, 1, 9, 0])[::-2],
    "broadcast": np.broadcast_to(2.0, 3),
    "big-endian": np.arange(3, dtype=">f8"),
    "Fortran order": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    "empty": np.zeros((0, 3)),
    "NumPy scalar": np.float32(2),
    "Series": pd.Series([0.0, 1.0, 2.0], index=[7, 8, 9]),
    "nullable Series": pd.Series([0, 1, 2], dtype="Int64"),
    "DataFrame": pd.DataFrame({"a": [0, 1], "b": [1.0, 2.0], "c": [True, False]}),
}


class Scale(clove.Function):
    @staticmethod
    def forward(ctx, x, by):
        ctx.by = by
        return x * by

    @staticmethod
    def backward(ctx, g):
        return (g * ctx.by).reshape(-1, 3).sum(0), None


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_any_form_of_data_acts_as_a_clean_array(backend, data):
    def results(data):
        x = clove.array([0.5, -1.0, 2.0], requires_grad=True)
        ys = [x * data, data - x, x**data, clove.maximum(data, x), clove.where(data, x, 0)]
        ys += [clove.array(data) * x, Scale.apply(x, data)]
        ys += [clove.matmul(data, x), clove.stack([x * data, x + data])] if np.ndim(data) else []
        ys.append(clove.jit(lambda x, data: x * data)(x, data))
        return [(y, *clove.autograd.grad(y.sum(), x)) for y in ys]

    clean = np.array(data, dtype=float)
    for found, expected in zip(results(data), results(clean), strict=True):
        for got, right in zip(found, expected, strict=True):
            assert_allclose(got.numpy(), right.numpy(), strict=True)


@pytest.mark.parametrize("form", ["Series", "DataFrame"])
def test_a_product_that_pandas_would_take_over_is_refused(form):
    with pytest.raises(TypeError, match=r"would drop the gradient.*clove\.array\(frame\) @ w"):
        FORMS[form] @ clove.ones(3, requires_grad=True)


shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
dtypes = st.sampled_from([np.float64, np.float32, np.float16, np.int64, np.uint8, np.bool_])
axes = st.one_of(st.none(), st.integers(-4, 3), st.tuples(st.integers(-3, 2), st.integers(-3, 2)))
repeatable = settings(derandomize=True, deadline=None, max_examples=1000, database=None)
BINARY = "add multiply divide power maximum minimum remainder hypot matmul dot inner outer less"
ALONG = """sum mean prod max min var std any argmax cumsum cumprod sort flip squeeze expand_dims"""


def filled(shape, dtype, seed):
    values = np.random.default_rng(seed).permutation(int(np.prod(shape))) / 8 + 1 + seed / 16
    return values.reshape(shape).astype(dtype)


def agrees_with_numpy_or_raises(name, arrays, **options):
    tensors = [clove.array(a, requires_grad=a.dtype.kind == "f") for a in arrays]
    try:
        expected = np.asarray(getattr(np, name)(*arrays, **options))
    except (ValueError, TypeError, IndexError):
        with pytest.raises((ValueError, TypeError, IndexError)):
            getattr(clove, name)(*tensors, **options)
        return
    found = getattr(clove, name)(*tensors, **options)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found.numpy(), expected, rtol=1e-2 if found.dtype == np.float16 else 1e-5)
    if found.requires_grad:
        found.sum().backward()
        for t in filter(lambda t: t.requires_grad, tensors):
            assert (t.grad.shape, t.grad.dtype) == (t.shape, t.dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@repeatable
@given(st.sampled_from(BINARY.split()), shapes, shapes, dtypes, dtypes)
def test_two_operands_of_any_shape_and_dtype(name, left, right, left_dtype, right_dtype):
    agrees_with_numpy_or_raises(name, [filled(left, left_dtype, 0), filled(right, right_dtype, 1)])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@repeatable
@given(st.sampled_from(ALONG.split()), shapes.filter(len), dtypes, axes)
def test_any_axis_of_any_shape_and_dtype(name, shape, dtype, axis):
    agrees_with_numpy_or_raises(name, [filled(shape, dtype, 0)], axis=axis)
