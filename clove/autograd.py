"""The names that PyTorch keeps in `torch.autograd`."""

from clove.core.anomaly import detect_anomaly
from clove.core.tape import grad
from clove.ops.custom.function import Function
from clove.transforms.checking import gradcheck

__all__ = ["Function", "detect_anomaly", "grad", "gradcheck"]
