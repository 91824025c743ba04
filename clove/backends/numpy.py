"""The NumPy backend."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Any

import numpy as np

from clove.backends.base import Array, Backend

_ones = functools.lru_cache(maxsize=8)(np.ones)


def _broadcast_to(x: Array, shape: tuple[int, ...]) -> Array:
    if math.prod(shape) > 4096:
        return np.broadcast_to(x, shape)
    filled = np.empty(shape, x.dtype)  # a small copy is quicker to make than a view
    filled[...] = x
    return filled


# The same results as NumPy's functions, without their wrappers. On 0-d values, which NumPy holds
# as scalars, `operator.mul` takes a tenth of the time of `np.multiply`.
_DIRECT: dict[str, Callable[..., Array]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    # Before NumPy 2.2, `**` ignored the dtype of a 0-d exponent.
    "pow": lambda x, y: x**y if type(y) in (int, float) else np.power(x, y),
    "matmul": lambda x, y: x.dot(y) if x.ndim == 2 == y.ndim else x @ y,
    "sum": np.add.reduce,
    "max": np.maximum.reduce,
    "min": np.minimum.reduce,
    "reshape": lambda x, shape: x.reshape(shape),
    "permute_dims": lambda x, axes: x.transpose(axes),
    "broadcast_to": _broadcast_to,
    "astype": lambda x, dtype: x.astype(dtype),
}


class NumPyBackend(Backend):
    name = "numpy"

    def __init__(self, device: str | None = None) -> None:
        if device not in (None, "cpu"):
            raise ValueError(
                f"NumPy runs on the CPU only. For {device!r}, use "
                f'`set_backend("jax", device={device!r})`.'
            )
        super().__init__()

    def load(self) -> ModuleType:
        return np

    def array_types(self) -> tuple[type, ...]:
        return np.ndarray, np.generic

    def to_numpy(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def kernel(self, name: str) -> Callable[..., Array]:
        return _DIRECT.get(name) or super().kernel(name)

    def asarray(self, data: Any, dtype: Any = None) -> Array:
        return np.array(data, dtype=dtype)

    def filled(self, shape: tuple[int, ...], value: float, dtype: Any) -> Array:
        return np.full(shape, value, dtype) if shape else np.dtype(dtype).type(value)

    def read_only(self, array: Array) -> Array:
        view = np.asarray(array).view()
        view.flags.writeable = False
        return view

    def dtype(self, spec: Any) -> Any:
        return None if spec is None else np.dtype(spec)

    def is_float(self, dtype: Any) -> bool:
        return dtype.kind == "f"

    def buffer(self, array: Array) -> tuple[Hashable, int]:
        while isinstance(getattr(array, "base", None), np.ndarray):
            array = array.base
        return id(array), array.nbytes

    def sum_gradient(self, g: Array, *, axis: tuple[int, ...], keepdims: bool) -> Array:
        if axis == (0,) and g.ndim == 2 and not keepdims and len(g) <= 4096:
            return _ones(len(g), g.dtype).dot(g)  # a bias; BLAS takes a third of the time
        return _DIRECT["sum"](g, axis, keepdims=keepdims)

    def mean(self, x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Array:
        if x.dtype.char not in "fd" or not x.size:
            return np.mean(x, axis, keepdims=keepdims)
        total = _DIRECT["sum"](x, axis, keepdims=keepdims)  # in a third of `np.mean`'s time
        return total / (x.size // total.size)

    def index(self, x: Array, *, key: tuple[Any, ...]) -> Array:
        part = x[key]
        # Nodes keep small values for display, and a view would keep all of `x` alive with it.
        return part.copy() if part.size <= 256 < self.buffer(x)[1] // x.itemsize else part
