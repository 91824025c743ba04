"""Starting values for parameters. Each function fills a tensor in place, and returns it."""

from __future__ import annotations

import math

from clove import Tensor

__all__ = [
    "constant_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_", "uniform_",
    "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Every element `val`."""
    tensor.data.fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Every element 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Every element 1."""
    return constant_(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Uniform numbers from `a` up to `b`."""
    tensor.data.uniform_(a, b)
    return tensor


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Normal numbers."""
    tensor.data.normal_(mean, std)
    return tensor


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ValueError(f"A weight needs at least two axes to have a fan-in, not {tensor.shape}.")
    outputs, inputs, *window = tensor.shape
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _xavier(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    squared_gains = {
        "linear": 1,
        "sigmoid": 1,
        "tanh": 25 / 9,
        "relu": 2,
        "leaky_relu": 2 / (1 + a * a),
    }
    if mode not in fans or nonlinearity not in squared_gains:
        raise ValueError(f"mode must be in {[*fans]}, and nonlinearity in {[*squared_gains]}.")
    return math.sqrt(squared_gains[nonlinearity] / fans[mode])


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal numbers of variance gain² · 2 / (fan-in + fan-out)."""
    return normal_(tensor, 0, _xavier(tensor, gain))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform numbers, with the variance of `xavier_normal_`."""
    bound = math.sqrt(3) * _xavier(tensor, gain)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Normal numbers whose variance keeps the activations' size; for ReLU, 2 / fan-in."""
    return normal_(tensor, 0, _kaiming(tensor, a, mode, nonlinearity))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniform numbers, with the variance of `kaiming_normal_`."""
    bound = math.sqrt(3) * _kaiming(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)
