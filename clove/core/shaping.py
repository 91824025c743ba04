"""The few operations that the engine itself needs, to give a derivative its shape and dtype.

Broadcasting copies a value, so its transpose adds the copies' gradients up: `sum` and
`broadcast_to` are each other's rules.
"""

from __future__ import annotations

import functools
from typing import Any

from clove.backends import Array, backend_of
from clove.core.cuts import mark
from clove.core.kinds import elementwise, linear, padded, reshape, shifted
from clove.core.operation import Operation, Shape
from clove.core.tensor import Tensor, note_stop, shape_of


@functools.lru_cache(maxsize=1024)
def kept_shape(shape: Shape, axis: tuple[int, ...]) -> Shape:
    """The shape of a reduction over `axis`, with `keepdims`."""
    return tuple(1 if i in axis else size for i, size in enumerate(shape))


def spread(g: Array, axis: tuple[int, ...], shape: Shape) -> Array:
    """Copy the result of a reduction over `axis` back to each place that it came from."""
    kept = kept_shape(shape, axis)
    if (
        g.shape and (1,) * (len(kept) - g.ndim) + g.shape != kept
    ):  # broadcasting adds leading axes by itself
        g = reshape(g, shape=kept)
    return broadcast_to(g, shape=shape)


sum: Operation = linear("sum", lambda g, *, axis, x_shape: spread(g, axis, x_shape), batch=shifted)

# The engine sums over broadcast axes and restores the dtype, so these rules have nothing to do.
broadcast_to: Operation = linear(
    "broadcast_to",
    lambda g: g,
    batch=lambda op, xs, _, shape: op(padded(xs[0], len(shape)), shape=(xs[0].shape[0], *shape)),
)
astype = elementwise(
    "astype", lambda g: g, kernel=lambda backend, x, dtype: backend.kernel("astype")(x, dtype)
)
stop_gradient = elementwise("stop_gradient", define=lambda x: x)


def detached(x: Array) -> Array:
    """`stop_gradient` at the user's request, which a custom function's second derivative minds."""
    note_stop(x)
    if isinstance(x, Tensor) and not x._level.rank:
        return mark(stop_gradient(x), (x,), (x._tag,), "detach")
    return stop_gradient(x)


@functools.lru_cache(maxsize=1024)
def broadcast_axes(shape: Shape, wide: Shape) -> tuple[int, ...]:
    """The axes of `wide` along which an array of `shape` was copied."""
    added = len(wide) - len(shape)
    stretched = (added + i for i, size in enumerate(shape) if size == 1 and wide[added + i] != 1)
    return (*range(added), *stretched)


def fit_gradient(g: Array, shape: Shape, dtype: Any) -> Array:
    """Undo broadcasting and promotion: the gradient of an operand with this shape and dtype."""
    if (wide := g.shape) != shape:
        add_up = sum if isinstance(g, Tensor) else backend_of(g).sum_gradient
        g = add_up(g, axis=broadcast_axes(shape, wide), keepdims=len(wide) == len(shape))
        if g.shape != shape:
            g = reshape(g, shape=shape)
    return g if g.dtype == dtype else astype(g, dtype=dtype)


def fit_tangent(tangent: Array, out: Array) -> Array:
    """Redo broadcasting and promotion: the tangent of `out`."""
    if shape_of(tangent) != out.shape:
        tangent = broadcast_to(tangent, shape=out.shape)
    return tangent if tangent.dtype == out.dtype else astype(tangent, dtype=out.dtype)
