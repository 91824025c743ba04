"""Clove's functions on the NumPy backend, whichever is in use: `from clove import numpy as cnp`."""

import sys
from typing import TYPE_CHECKING, Any

from clove.binding import namespace

if TYPE_CHECKING:
    from clove.ops.functions import *  # noqa: F403

    def __getattr__(name: str) -> Any: ...


namespace("numpy", sys.modules[__name__])
