"""Losses as modules. Each takes the keyword options of its function in `nn.functional`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from clove import Tensor
from clove.nn import functional as F
from clove.nn.module import Module


class _Loss(Module):
    _function: Callable[..., Tensor]

    def __init__(self, **options: Any) -> None:
        inspect.signature(type(self)._function).bind("input", "target", **options)
        self.options = options

    def forward(self, input: Any, target: Any) -> Tensor:
        return type(self)._function(input, target, **self.options)


class MSELoss(_Loss):
    """The squared error."""

    _function = F.mse_loss


class L1Loss(_Loss):
    """The absolute error."""

    _function = F.l1_loss


class CrossEntropyLoss(_Loss):
    """The cross-entropy of raw scores against class numbers or probabilities."""

    _function = F.cross_entropy


class NLLLoss(_Loss):
    """Minus the log-probability of each example's class."""

    _function = F.nll_loss


class BCELoss(_Loss):
    """The cross-entropy of probabilities against targets from 0 to 1."""

    _function = F.binary_cross_entropy


class BCEWithLogitsLoss(_Loss):
    """`BCELoss` of `sigmoid(input)`, without overflow."""

    _function = F.binary_cross_entropy_with_logits
