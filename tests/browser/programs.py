"""Cells that end in a stepper, for the browser tests, the benchmark and the screenshots."""

import inspect

from tests.nn.test_models import Block, Transformer

TRANSFORMER = f"""\
from clove import nn

{inspect.getsource(Block)}
{inspect.getsource(Transformer)}
model, tokens = Transformer(), clove.randint(0, 6, (32, 6))
logits = model(tokens).reshape(-1, 6)
loss = nn.functional.cross_entropy(logits, tokens.reshape(-1))
clove.step_backward(loss)"""

LOOP = """\
w = clove.array(1.0, requires_grad=True)
h = clove.array(3.0)
for _ in range(1000):
    h = (h * w).abs()
s = clove.step_backward(h)
s"""

PAIR = """\
class Pair(clove.Function):
    forward = staticmethod(lambda ctx, x: (x * 2, x * 3))
    backward = staticmethod(lambda ctx, g, h: 2 * g + 3 * h)

x = clove.array(1.0, requires_grad=True)
p, q = Pair.apply(x)
clove.step_backward(p * q)"""
