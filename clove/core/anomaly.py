"""Stopping a backward pass at the first gradient that is not finite."""

from clove.backends import backend_of
from clove.core.backward import Turn
from clove.core.modes import Switch, switch
from clove.core.tensor import innermost


def detect_anomaly() -> Switch:
    """In this block, make backward raise at the first rule that produces a NaN or an infinity."""
    return switch("anomaly", _check_finite)


def _check_finite(turn: Turn) -> None:
    for i, raw in enumerate(map(innermost, turn.contributions)):
        backend = backend_of(raw)
        if raw is None or not backend.is_concrete(raw) or backend.xp.all(backend.xp.isfinite(raw)):
            continue
        raise FloatingPointError(
            f"The backward rule of {turn.node.describe()} gave operand {i + 1} a gradient that "
            "holds NaN or infinity. Check that operation's inputs at the edge of its domain."
        )
