"""Random tensors, under the names of `numpy.random`. `seed` is `clove.manual_seed`."""

from __future__ import annotations

from typing import Any

import numpy as np

from clove.core.tensor import Tensor
from clove.ops.public import as_operands
from clove.ops.random import manual_seed as seed
from clove.ops.random import rand, randint, randn, randperm

__all__ = ["normal", "permutation", "rand", "randint", "randn", "random", "seed", "uniform"]


def _shape(size: Any, *parameters: Any) -> Any:
    return np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size


def random(size: Any = None) -> Tensor:
    """Uniform numbers in [0, 1)."""
    return rand(_shape(size))


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
    """Uniform numbers from `low` up to `high`. Gradients flow to both."""
    unit = rand(_shape(size, low, high))
    return (1 - unit) * low + unit * high


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
    """Normal numbers with mean `loc` and standard deviation `scale`. Gradients flow to both."""
    return randn(_shape(size, loc, scale)) * scale + loc


def permutation(x: Any) -> Tensor:
    """The rows of `x` in random order or, for an integer, the integers below it."""
    if isinstance(x, int | np.integer):
        return randperm(int(x))
    (rows,) = as_operands(x)
    return rows[randperm(len(rows)).numpy()]
