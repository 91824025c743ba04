"""Clove on JAX beside JAX's own differentiation."""

import jax
import jax.numpy as jnp
import numpy as np

import clove
from tests.benchmarks import workloads as w
from tests.benchmarks.timing import race, rows


def ready(tensors):
    return jax.block_until_ready([tensor.raw for tensor in tensors])


def run():
    with clove.use_backend("jax"):
        data = w.mlp_data([784, 512, 512, 10], 256, np.float32)
        arrays, tensors = jax.device_put(data), clove.tree_map(clove.array, data)
        theirs = jax.jit(jax.grad(lambda *args: w.mlp(jnp, *args)))
        ours = clove.jit(clove.grad(lambda *args: w.mlp(clove, *args)))
        compiled = {
            "jax.jit(jax.grad(f))": lambda: jax.block_until_ready(theirs(*arrays)),
            "Clove": lambda: ready(ours(*tensors)),
        }
        found = rows(
            "large MLP, compiled", race(compiled, rtol=1e-4), {"jax.jit(jax.grad(f))": 1.15}
        )

        small = w.mlp_data([2, 16, 16, 1], 100, np.float32)
        small_arrays = jax.device_put(small)
        eager = {
            "jax.grad": lambda: jax.block_until_ready(jax.grad(w.mlp, 1)(jnp, *small_arrays)),
            "Clove": w.on_tape(clove, w.mlp, *small, ready=ready),
        }
        return found + rows("small MLP, eager", race(eager, rtol=1e-4), {"jax.grad": 0.25})
