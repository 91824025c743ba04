"""Gradient clipping."""

from __future__ import annotations

from collections.abc import Iterable

import clove
from clove import Tensor

__all__ = ["clip_grad_norm_"]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return what it was."""
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    gradients = [tensor.grad for tensor in tensors if tensor.grad is not None]
    with clove.no_grad():
        total = clove.norm([g.norm(norm_type) for g in gradients] or [0.0], norm_type)
        for g in gradients:
            g.mul_(max_norm / clove.maximum(total, max_norm))
    return total
