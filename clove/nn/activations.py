"""Activation functions as modules, for use in `Sequential`."""

from __future__ import annotations

from typing import Any

import clove
from clove import Tensor
from clove.nn.module import Module


class ReLU(Module):
    """max(x, 0). `inplace` has no effect, since arrays are never overwritten."""

    def __init__(self, inplace: bool = False) -> None:
        pass

    def forward(self, x: Any) -> Tensor:
        return clove.relu(x)


class LeakyReLU(Module):
    """x where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Tensor:
        return clove.leaky_relu(x, self.negative_slope)


class GELU(Module):
    """x times the normal distribution function."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Any) -> Tensor:
        return clove.gelu(x, self.approximate)


class SiLU(Module):
    """x · sigmoid(x)."""

    def forward(self, x: Any) -> Tensor:
        return clove.silu(x)


class Sigmoid(Module):
    """1 / (1 + e⁻ˣ)."""

    def forward(self, x: Any) -> Tensor:
        return clove.sigmoid(x)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, x: Any) -> Tensor:
        return clove.tanh(x)


class Softplus(Module):
    """log(1 + eˣ)."""

    def forward(self, x: Any) -> Tensor:
        return clove.softplus(x)


class Softmax(Module):
    """Probabilities along the axis `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Any) -> Tensor:
        return clove.softmax(x, self.dim)


class LogSoftmax(Softmax):
    """Log-probabilities along the axis `dim`."""

    def forward(self, x: Any) -> Tensor:
        return clove.log_softmax(x, self.dim)
