"""Remembering that a tensor is a view of another, so that a write to it is never lost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias
from weakref import ref

from clove.backends import Array
from clove.core.tensor import Tensor
from clove.ops.keys import Key

Kind: TypeAlias = Literal["view", "element", "detached", "read-only"]
"""An *element* is `x[i]` with no axis left. As with NumPy's scalars, `+=` on it makes a new one."""


class View(NamedTuple):
    """How a tensor was taken from its base. The base is held weakly: a dead one needs no news."""

    base: ref[Tensor]
    version: int
    """How many writes the base had seen."""
    kind: Kind
    take: Callable[[Array], Array] | Key | None
    """What takes the view from the base."""
    parent: View | None
    """How the base was taken from its own base."""


def mark_view(
    view: Tensor, base: Tensor, kind: Kind, take: Callable[[Array], Array] | Key | None = None
) -> Tensor:
    if view is not base:
        view._view = View(ref(base), base._version, kind, take, base._view)
    return view
