"""Turns a rule into a formula, by running that very rule on tensors that remember their history.

    lambda g, x: g / x      becomes      Call(divide, (UPSTREAM, Symbol(0)))

No formula is written down anywhere else, so what is shown cannot drift from what is computed.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from clove.backends import Array, backend_of
from clove.core.backward import Turn
from clove.core.levels import Level
from clove.core.node import Junction
from clove.core.operation import Operation, Settings, Shape
from clove.core.shaping import broadcast_to
from clove.core.tensor import innermost, is_float, shape_of, wrap
from clove.explain.expressions import Call, Expression, Symbol, call, size_of
from clove.explain.summaries import is_array

UPSTREAM = Symbol("upstream", compound=True)
LONGEST = 20
"""A formula with more symbols and operations than this explains nothing."""


_UNSAID = {"astype", "stop_gradient"}  # they leave the numbers as they are


class Constant:
    """The key of a symbol for an array that the rule made for itself, such as a mask."""

    def __init__(self, array: Array) -> None:
        self.array = array


class Tracing(Level):
    """Tags each tensor with the expression that computed it."""

    differentiates = False

    def __init__(self) -> None:
        super().__init__("formula")
        self.general = True
        """False once the rule has used an array of its own, which may suit only this node."""

    def apply(self, op: Operation, operands: Sequence[Array], settings: Settings) -> Any:
        out = op(*self.unwrap(op, operands)[0], **settings)
        expressions = tuple(map(self.expression, operands))
        if op.name in _UNSAID:
            return wrap(out, self, expressions[0])
        if op.pointwise:
            expressions = _leave_broadcasts_implicit(expressions, operands, out.shape)
        expression = call(op, expressions, settings)
        if type(out) is tuple:
            return tuple(wrap(each, self, expression) for each in out)
        return wrap(out, self, expression)

    def expression(self, value: Array) -> Expression:
        if self.owns(value):
            return value._tag
        if not is_array(value):
            return value
        self.general = False
        raw = innermost(value)
        backend = backend_of(raw)
        if not raw.shape:
            return backend.to_numpy(raw).item()
        return 0 if is_float(raw) and backend.xp.all(raw == 0) else Symbol(Constant(raw))


def _leave_broadcasts_implicit(
    expressions: tuple[Expression, ...], operands: Sequence[Array], shape: Shape
) -> tuple[Expression, ...]:
    """`broadcast_to(g, x.shape) * x` is simply `g * x`, since `x` supplies the shape."""
    bare = tuple(
        each.operands[0] if isinstance(each, Call) and each.op is broadcast_to else each
        for each in expressions
    )
    trios = zip(bare, expressions, operands, strict=True)
    supplied = any(short is long and shape_of(operand) == shape for short, long, operand in trios)
    return bare if supplied else expressions


class Formulas:
    """The formulas of one pass. A symbol's key is `UPSTREAM`'s, a saved slot, or a `Constant`."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Expression | None] = {}

    def of(self, turn: Turn, i: int) -> Expression | None:
        """What `turn` sent to operand `i`, before broadcasting is undone.

        None if that is too long to show, or if the rule is the user's and must not run again.
        """
        node, parent = turn.node, turn.node.parents[i]
        assert node.op is not None and parent is not None
        if not node.op.traceable or isinstance(node, Junction):
            return None
        kinds = tuple((v.shape, v.dtype) if is_array(v) else v for v in turn.saved)
        key: Hashable = (node.op, i, kinds, node.shape, parent.shape, *node.settings.items())
        try:
            if key in self._known:
                return self._known[key]
        except TypeError:  # a setting, such as a slice, has no hash
            key = None

        with Tracing() as level, np.errstate(all="ignore"):
            g = wrap(turn.upstream, level, UPSTREAM)
            saved = tuple(
                wrap(value, level, Symbol(slot)) if is_array(value) else value
                for slot, value in enumerate(turn.saved)
            )
            traced = level.expression(node.op.apply_rule(i, g, saved, node.settings, parent.shape))
        formula = traced if size_of(traced) <= LONGEST else None
        if key is not None and level.general:
            self._known[key] = formula
        return formula
