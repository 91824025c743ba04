"""Clove on NumPy beside other libraries."""

import importlib.util
import os
import subprocess
import sys
import tempfile

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import mygrad
import numpy as np

import clove
from tests.benchmarks import workloads as w
from tests.benchmarks.timing import race, rows


def everyone(f, by_hand, params, *constants):
    contenders = {
        "by hand": lambda: by_hand(params, *constants),
        "Clove": w.on_tape(clove, f, params, *constants),
        "autograd": lambda: autograd.grad(lambda p: f(anp, p, *constants))(params),
        "MyGrad": w.on_tape(mygrad, f, params, *constants),
    }
    arrays = jax.device_put((params, *constants))
    contenders["eager JAX"] = lambda: jax.block_until_ready(jax.grad(f, 1)(jnp, *arrays))
    if importlib.util.find_spec("torch"):
        import torch

        torch.set_num_threads(1)
        contenders["PyTorch"] = w.on_tape(torch, f, params, *constants)
    return contenders


def import_times():
    """With bytecode cached, as it is in an installed package."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def importing(name):
            return lambda: (
                subprocess.check_call([sys.executable, "-c", f"import {name}"], env=env) or []
            )

        return race({name: importing(name) for name in ("numpy", "clove")}, 15)


def run():
    sys.setrecursionlimit(10_000)  # MyGrad's backward recurses
    start = [np.array(0.5)]
    with jax.enable_x64(True):
        scalar = everyone(lambda xp, p: w.chain(xp, p[0]), lambda p: w.chain_by_hand(0.5), start)
        found = rows("scalar chain", race(scalar), {"PyTorch": 0.9})
        params, x, y = w.mlp_data([2, 16, 16, 1], 100, np.float64)
        found += rows(
            "small MLP", race(everyone(w.mlp, w.mlp_by_hand, params, x, y)), {"PyTorch": 1.0}
        )
    params, x, y = w.mlp_data([784, 512, 512, 10], 256, np.float32)
    large = race(everyone(w.mlp, w.mlp_by_hand, params, x, y), rtol=1e-4)
    found += rows("large MLP", large, {"by hand": 1.1})

    forward = {
        "autograd": lambda: autograd.make_jvp(lambda x: w.chain(anp, x))(0.5)(1.0),
        "Clove": lambda: clove.jvp(lambda x: w.chain(clove, x), (0.5,), (1.0,)),
    }
    found += rows("JVP of the chain", race(forward), {"autograd": 0.5})
    point = np.linspace(-1, 1, 100)
    hessians = {
        "autograd": lambda: [autograd.hessian(lambda x: w.rosenbrock(anp, x))(point)],
        "Clove": lambda: [clove.hessian(lambda x: w.rosenbrock(clove, x))(point)],
    }
    found += rows("Rosenbrock Hessian", race(hessians), {"autograd": 0.5})

    imports = import_times()
    return [*found, ("import clove, s more than NumPy", imports["clove"] - imports["numpy"], 0.1)]
