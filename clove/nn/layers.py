"""Layers. Their weights start out as PyTorch's do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import clove
from clove import Tensor
from clove.nn import functional as F
from clove.nn.module import Module, Parameter
from clove.ops.axes import integers


def _uniform(shape: Sequence[int], fan_in: int, dtype: Any) -> Parameter:
    return Parameter((2 * clove.rand(*shape, dtype=dtype) - 1) / math.sqrt(max(fan_in, 1)))


class Linear(Module):
    """`x @ weight.T + bias`."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = None
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = _uniform((out_features, in_features), in_features, dtype)
        self.bias = _uniform((out_features,), in_features, dtype) if bias else None

    def forward(self, x: Any) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class Embedding(Module):
    """A table with a learned vector for each integer."""

    def __init__(self, num_embeddings: int, embedding_dim: int, *, dtype: Any = None) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = Parameter(clove.randn(num_embeddings, embedding_dim, dtype=dtype))

    def forward(self, indices: Any) -> Tensor:
        return F.embedding(indices, self.weight)


class LayerNorm(Module):
    """Brings the last axes to mean 0 and variance 1, then applies a learned scale and shift."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape, self.eps = integers(normalized_shape), eps
        ones = clove.ones(self.normalized_shape, dtype=dtype)
        self.weight = Parameter(ones) if elementwise_affine else None
        self.bias = Parameter(0 * ones) if elementwise_affine and bias else None

    def forward(self, x: Any) -> Tensor:
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class BatchNorm1d(Module):
    """Brings each feature on axis 1 to mean 0 and variance 1; in `eval`, by running figures."""

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = Parameter(clove.ones(num_features))
        self.bias = Parameter(clove.zeros(num_features))
        self.running_mean, self.running_var = clove.zeros(num_features), clove.ones(num_features)
        self.register_buffer("running_mean", self.running_mean)
        self.register_buffer("running_var", self.running_var)

    def forward(self, x: Any) -> Tensor:
        x = clove.asarray(x)
        if x.shape[1:2] != (self.num_features,) or (self.training and x.size == self.num_features):
            raise ValueError(
                f"Batch normalisation needs shape (batch, {self.num_features}, ...) and, in "
                f"training, more than one example; got {x.shape}. For one, call `.eval()`."
            )
        others, column = (0, *range(2, x.ndim)), (-1, *[1] * (x.ndim - 2))
        mean, var = self.running_mean, self.running_var
        if self.training:
            mean, var = x.mean(others), x.var(others)
            with clove.no_grad():
                self.running_mean += self.momentum * (mean - self.running_mean)
                self.running_var += self.momentum * (x.var(others, ddof=1) - self.running_var)
        scale = self.weight / clove.sqrt(var + self.eps)
        return (x - mean.reshape(column)) * scale.reshape(column) + self.bias.reshape(column)


class BatchNorm2d(BatchNorm1d):
    """The same, for the channels of (batch, channels, height, width)."""


class Dropout(Module):
    """In training, zeroes each element with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def forward(self, x: Any) -> Tensor:
        return F.dropout(x, self.p, self.training)


class _Convolution(Module):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups must divide both {in_channels} and {out_channels}.")
        size = integers(kernel_size)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = size * self._rank if len(size) == 1 else size
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = _uniform(shape, math.prod(shape[1:]), dtype)
        self.bias = _uniform(shape[:1], math.prod(shape[1:]), dtype) if bias else None

    def forward(self, x: Any) -> Tensor:
        convolve = F.conv1d if self._rank == 1 else F.conv2d
        return convolve(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class Conv1d(_Convolution):
    """Learned filters that slide over (batch, channels, length)."""

    _rank = 1


class Conv2d(_Convolution):
    """Learned filters that slide over (batch, channels, height, width)."""

    _rank = 2


class _Pooling(Module):
    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding


class MaxPool2d(_Pooling):
    """The largest value in each window."""

    def forward(self, x: Any) -> Tensor:
        return F.max_pool2d(x, self.kernel_size, self.stride, self.padding)


class AvgPool2d(_Pooling):
    """The mean of each window."""

    def forward(self, x: Any) -> Tensor:
        return F.avg_pool2d(x, self.kernel_size, self.stride, self.padding)


class Flatten(Module):
    """Merges axes; by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Tensor:
        return clove.flatten(x, self.start_dim, self.end_dim)


class Identity(Module):
    """Returns its input."""

    def forward(self, x: Any) -> Any:
        return x
