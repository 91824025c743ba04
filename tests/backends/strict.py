"""A whole backend, for array-api-strict. docs/backends.md shows this file."""

import numpy as np

import clove
from clove import binding


class StrictBackend(clove.Backend):
    name = "strict"
    install = "Install it with `pip install array-api-strict`."

    def load(self):
        import array_api_strict

        return array_api_strict

    def array_types(self):
        return (type(self.xp.asarray(0)),)

    def to_numpy(self, array):
        return np.from_dlpack(array)

    # The rest is optional: two more of the library's functions, for `clove.strict`.
    def extend(self, namespace):
        namespace.empty = binding.creation(self.xp.empty)
        namespace.cube = binding.differentiable(
            lambda x: self.xp.pow(x, 3), lambda g, x: g * 3 * x**2, name="cube"
        )
