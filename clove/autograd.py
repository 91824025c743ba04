"""The names that PyTorch keeps in `torch.autograd`."""

from clove.core.modes import detect_anomaly
from clove.core.tape import grad

__all__ = ["detect_anomaly", "grad"]
