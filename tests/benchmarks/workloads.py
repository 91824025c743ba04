"""The work to be timed, written once for any library, and its derivatives written by hand."""

import itertools
import math

import numpy as np


def chain(xp, x):
    for _ in range(250):
        x = xp.tanh(x * 0.9 + 0.1) + x
    return x


def chain_by_hand(x):
    outputs = []
    for _ in range(250):
        outputs.append(t := math.tanh(x * 0.9 + 0.1))
        x = t + x
    g = 1.0
    for t in reversed(outputs):
        g += g * (1 - t * t) * 0.9
    return [g]


def mlp_data(sizes, batch, dtype):
    """Weights and biases in turn, then inputs and targets."""
    rng, params = np.random.default_rng(0), []
    for n, m in itertools.pairwise(sizes):
        params += rng.normal(size=(n, m)) / math.sqrt(n), rng.normal(size=m) / 10
    x, y = rng.normal(size=(batch, sizes[0])), rng.normal(size=(batch, sizes[-1]))
    return [p.astype(dtype) for p in params], x.astype(dtype), y.astype(dtype)


def mlp(xp, params, x, y):
    w1, b1, w2, b2, w3, b3 = params
    h = xp.tanh(x @ w1 + b1)
    h = xp.tanh(h @ w2 + b2)
    return xp.mean((h @ w3 + b3 - y) ** 2)


def mlp_by_hand(params, x, y):
    w1, b1, w2, b2, w3, b3 = params
    h1 = np.tanh(x @ w1 + b1)
    h2 = np.tanh(h1 @ w2 + b2)
    error = h2 @ w3 + b3 - y
    np.mean(error**2)
    g3 = error * (2 / error.size)
    g2 = (g3 @ w3.T) * (1 - h2**2)
    g1 = (g2 @ w2.T) * (1 - h1**2)
    return [x.T @ g1, g1.sum(0), h1.T @ g2, g2.sum(0), h2.T @ g3, g3.sum(0)]


def rosenbrock(xp, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def on_tape(xp, f, params, *constants, ready=lambda grads: grads):
    """Forward and backward in a library with PyTorch's interface."""
    if xp.__name__ == "mygrad":
        leaves = [xp.tensor(p) for p in params]
    else:
        leaves = [xp.tensor(p, requires_grad=True) for p in params]
        constants = [xp.tensor(c) for c in constants]

    def run():
        for leaf in leaves:
            if xp.__name__ != "mygrad":  # which clears them by itself
                leaf.grad = None
        f(xp, leaves, *constants).backward()
        return ready([leaf.grad for leaf in leaves])

    return run
