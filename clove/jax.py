"""Clove's functions on the JAX backend, whichever is in use: `from clove import jax as cjx`."""

import sys
from typing import TYPE_CHECKING, Any

from clove.binding import namespace

if TYPE_CHECKING:
    from clove.ops.functions import *  # noqa: F403

    def __getattr__(name: str) -> Any: ...


namespace("jax", sys.modules[__name__])
