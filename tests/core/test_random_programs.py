"""Properties that hold for any program, on programs that Hypothesis makes up."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import clove


def overwritten(x, y):
    x = x.copy()
    x[[0, 0], 1:] = y[1:, :2]
    x[2] += y[0]
    return x


# Each takes two 3 × 3 matrices to a third, and keeps the numbers moderate.
STEPS = [
    lambda x, y: x + y,
    lambda x, y: clove.tanh(x * y),
    lambda x, y: x / (2 + clove.sin(y)),
    lambda x, y: clove.tanh(x @ y.T),
    lambda x, y: x - y.mean(axis=0),
    lambda x, y: clove.sigmoid(x).prod(axis=1, keepdims=True) * y,
    lambda x, y: clove.softmax(x, 0) + clove.logsumexp(y),
    lambda x, y: clove.where(x > y, x, clove.cos(y)),
    lambda x, y: x[[2, 0, 0]] * clove.sin(y[:, ::-1]),
    lambda x, y: clove.concatenate(clove.split(x, 3)[::-1]) - y.max(axis=-1),
    lambda x, y: clove.einsum("ii,jk->kj", clove.sin(x), y) / 3,
    lambda x, y: clove.sort(x).cumsum(0) / (1 + y.var()),
    lambda x, y: clove.linalg.solve(clove.tanh(x) + 4 * clove.eye(3), y),
    overwritten,
]
programs = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 99), st.integers(0, 99)),
    min_size=1,
    max_size=10,
)
repeatable = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def extend(values, program):
    values = list(values)
    for step, i, j in program:
        values.append(step(values[i % len(values)], values[-1 - j % len(values)]))
    return values


def arrays(seed, count):
    return list(np.random.default_rng(seed).normal(size=(count, 3, 3)))


@repeatable
@given(programs, st.integers(0, 999))
def test_forward_and_reverse_mode_are_transposes(program, seed):
    x, y, u, *v = arrays(seed, 5)

    def f(x, y):
        return extend([x, y], program)[-1]

    jv = clove.jvp(f, (x, y), v)[1]
    ju = clove.vjp(f, x, y)[1](u)
    assert_allclose(
        (u * jv).sum().item(),
        sum((a * b).sum() for a, b in zip(ju, v, strict=True)).item(),
        atol=1e-10,
    )


@repeatable
@given(programs, st.integers(0, 999), st.lists(st.integers(0, 10), min_size=4, max_size=4))
def test_plain_stepped_and_checkpointed_passes_agree(program, seed, cuts):
    a, b, c, d = sorted(cuts)

    def run(wrapper):
        leaves = [clove.array(x, requires_grad=True) for x in arrays(seed, 2)]

        def middle(values):
            values = extend(values, program[a:b])
            values = wrapper(lambda values: extend(values, program[b:c]))(values)
            return extend(values, program[c:d])

        values = extend(wrapper(middle)(extend(leaves, program[:a])), program[d:])
        return leaves, values, sum(value.sin().sum() for value in [*leaves, values[-1]])

    def second_order(wrapper):
        leaves, _, loss = run(wrapper)
        first = clove.autograd.grad(loss, leaves, create_graph=True)
        return clove.autograd.grad(sum((g * g).sum() for g in first), leaves)

    leaves, _, loss = run(lambda f: f)
    expected = clove.autograd.grad(loss, leaves, retain_graph=True)
    stepper = clove.step_backward(loss)
    stepper.run()
    assert_allclose([stepper.grad(leaf) for leaf in leaves], expected, atol=1e-12)
    for _ in loss.backward_steps():
        pass
    assert_allclose([leaf.grad for leaf in leaves], expected, atol=1e-12)

    leaves, _, loss = run(clove.checkpoint)
    assert_allclose(clove.autograd.grad(loss, leaves), expected, atol=1e-12)
    assert_allclose(second_order(clove.checkpoint), second_order(lambda f: f), atol=1e-12)

    leaves, values, loss = run(lambda f: f)
    graph = clove.graph(loss)
    for value in values:  # segments that overlap and nest in every way
        if value.grad_fn in graph.nodes[a::2]:
            graph.checkpoint(value, values[-1] if seed % 2 else value)
    del values, value
    assert_allclose(clove.autograd.grad(loss, leaves), expected, atol=1e-12)
