"""Gradients that other tools get wrong, and mistakes that need a message."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clove
from clove.nn import functional as F

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def leaf(data, **options):
    return clove.array(data, requires_grad=True, **options)


def by_tape(f, data):
    x = leaf(data)
    f(x).sum().backward()
    return x.grad


def by_grad(f, data):
    return clove.grad(lambda x: f(x).sum())(np.array(data, float))


def by_forward_mode(f, data):
    return clove.jacfwd(lambda x: f(x).sum())(np.array(data, float))


def by_grad_of_vmap(f, data):
    return clove.grad(lambda xs: clove.vmap(f)(xs).sum())(np.array([data], float))[0]


def written_twice(v):
    z = clove.zeros(2)
    z[[0, 0]] = v
    return z


GRADIENTS = {
    "broadcast": (lambda x: x * [[1, 2, 3]], [[1], [2]], [[6], [6]]),
    "where": (lambda x: clove.where([True, False, True], x, 0), 5, 2),
    "read twice": (lambda x: x[[0, 0, 2]], [1, 2, 3], [2, 0, 1]),
    "written twice": (written_twice, [4, 5], [0, 1]),
    "powers at 0": (lambda x: x ** [0.0, 1.0, 2.0], 0, 1),
    "tied max": (clove.max, [3, 1, 3], [0.5, 0, 0.5]),
    "tied max on an axis": (lambda x: x.max(axis=0), [3, 1, 3], [0.5, 0, 0.5]),
    "maximum of itself": (lambda x: clove.maximum(x, x), 2, 1),
    "abs at 0": (abs, 0, 0),
    "relu at 0": (clove.relu, 0, 0),
    "norm at 0": (clove.linalg.norm, [0, 0], [0, 0]),
    "3-norm at 0": (lambda x: clove.linalg.norm(x, 3), [0, 0], [0, 0]),
    "hypot at 0": (lambda x: clove.hypot(x, x), 0, 0),
    "std of a constant": (clove.std, [2, 2, 2], [0, 0, 0]),
    "std of a constant whose mean rounds": (clove.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "prod with a zero": (clove.prod, [2, 0, 5], [0, 10, 0]),
    "logsumexp": (clove.logsumexp, [1000, 1000], [0.5, 0.5]),
    "log_softmax": (lambda x: -clove.log_softmax(x)[1], [1000, 0], [1, -1]),
    "masked softmax": (lambda x: clove.softmax(x)[0], [0, -math.inf, 0], [0.25, 0, -0.25]),
    "sigmoid": (clove.sigmoid, [-1000, 1000], [0, 0]),
    "softplus": (clove.softplus, [0, -1000, 1000], [0.5, 0, 1]),
    "exp is not clipped": (clove.exp, 100, 2.6881171418161356e43),
    "log is not clipped": (clove.log, 1e-20, 1e20),
    "matrix times list": (lambda X: X @ [5, 7], [[1, 2], [3, 4]], [[5, 7], [5, 7]]),
    "array on the left": (lambda x: np.array([2, 3]) * x, [1, 1], [2, 3]),
    "singular det": (clove.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "certain and right": (lambda p: F.binary_cross_entropy(p, [0, 1]), [0, 1], [0.5, -0.5]),
}


@pytest.mark.parametrize("method", [by_tape, by_grad, by_forward_mode, by_grad_of_vmap])
@pytest.mark.parametrize("case", GRADIENTS)
def test_gradient(case, method):
    f, data, expected = GRADIENTS[case]
    found = method(f, data)
    assert found.shape == np.shape(expected)
    assert_allclose(found.numpy(), expected, rtol=1e-12, atol=1e-15)


def test_powers_at_zero_are_finite_at_higher_orders():
    def f(x):
        return (x ** [0.0, 1.0, 2.0]).sum() + x**0 + x**1 + x**2

    found = []
    for _ in range(4):
        f = clove.grad(f)
        found.append(f(0.0).item())
    assert found == [2, 4, 0, 0]


def test_the_unselected_branch_of_where_gives_nan_as_in_pytorch_and_jax():
    assert_array_equal(by_tape(lambda x: clove.where(x > 0, x.sqrt(), x), [-1, 4]), [np.nan, 0.25])


def test_a_float32_leaf_gets_a_float32_gradient_from_a_float64_expression():
    x = leaf([1, 2], dtype="float32")
    y = (x * np.array([3.0, 4.0])).sum()
    y.backward()
    assert (y.dtype, x.grad.dtype, x.grad.tolist()) == (np.float64, np.float32, [3, 4])


def forward(f):
    return lambda x: clove.jvp(f, (x,), (1.0,))[1]


@pytest.mark.parametrize(
    ("outer", "inner"), list(itertools.product([clove.grad, forward], repeat=2))
)
def test_nested_derivatives_keep_their_variables_apart(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0).item() == 1


def test_a_second_backward_adds_only_its_own_gradient():
    x = leaf(1)
    y = (x * 2) * 3
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12


def test_changing_an_array_after_forward_does_not_change_the_gradient():
    x, c, rows = leaf([1, 1]), np.array([1.0, 2.0]), np.array([0, 1])
    y = (x[rows] * c).sum()
    c[:], rows[:] = 9, 0
    y.backward()
    assert x.grad.tolist() == [1, 2]


def test_dropout_in_a_checkpoint_replays_its_mask():
    def gradient(wrapper):
        clove.manual_seed(1)
        return by_tape(wrapper(lambda h: clove.sin(F.dropout(h * h))), np.linspace(1, 2, 40))

    plain = gradient(lambda f: f)
    assert 0 < np.count_nonzero(plain.numpy()) < 40
    assert_array_equal(gradient(clove.checkpoint), plain)


def test_a_checkpoint_may_close_over_a_loop_variable():
    def gradients(wrapper):
        ws, h = [leaf(w) for w in (0.5, 1.5, 2.5)], leaf(1)
        for w in ws:
            h = wrapper(lambda h: clove.sin(h * w))(h)  # noqa: B023
        h.backward()
        return [w.grad.item() for w in ws]

    assert gradients(clove.checkpoint) == gradients(lambda f: f)


def test_a_second_backward_through_freed_values_names_the_line_and_the_fix():
    a, b = leaf(2), leaf(3)
    c = a * b
    c.backward()
    with pytest.raises(
        RuntimeError, match=r"`c = a \* b` \(test_pitfalls.py, line \d+\).*retain_graph"
    ):
        c.backward()
    assert a.grad.item() == 3


@pytest.mark.parametrize("size", [1, 1000])
def test_an_update_that_unmakes_a_leaf_warns(size):
    w = leaf(np.ones(size))
    (w * w).sum().backward()
    w = w - 0.1 * w.grad
    with pytest.warns(UserWarning, match=r"`w` is no longer a leaf.*w\.data -="):
        assert w.grad is None
    with pytest.warns(UserWarning, match="no longer a leaf") as caught:
        (w * w).sum().backward()
    assert caught[0].filename == __file__


def test_the_same_update_under_no_grad_is_explained_by_the_next_backward():
    w = leaf(1)
    (w * w).backward()
    with clove.no_grad():
        w = w - 0.1 * w.grad
    with pytest.raises(RuntimeError, match="write `w -= step`"):
        (w * w).backward()


def test_shapes_that_do_not_match_name_both_operands():
    left, right = leaf(np.ones((2, 3))), leaf(np.ones(4), name="bias")
    with pytest.raises(ValueError, match=r"`left` of shape \(2, 3\) and `bias` of shape \(4,\)"):
        left + right
    with pytest.raises(ValueError, match="3 columns but the right has 4 rows"):
        left @ right
    with pytest.raises(ValueError, match=r"`x` of shape \(3,\) and `bias` of shape \(4,\)"):
        clove.vmap(clove.grad(lambda x: (x * right).sum()))(left)
    with pytest.raises(
        ValueError, match=r"`left` of shape \(2, 3\) and `left.T` of shape \(3, 2\)"
    ):
        clove.concatenate([left, left.T])


@pytest.mark.parametrize("transform", [clove.grad, forward])
@pytest.mark.parametrize("f", [math.sin, float, lambda x: np.array([x, x]).sum()])
def test_implicit_conversion_inside_a_transform_raises(transform, f):
    with pytest.raises(TypeError, match=r"would drop the derivative.*clove\.sin"):
        transform(f)(1.0)


def test_a_branch_under_vmap_suggests_where():
    with pytest.raises(TypeError, match=r"`if` or `while`.*vmap.*clove\.where"):
        clove.vmap(lambda x: x if x > 0 else -x)(np.ones(1))


def test_a_random_draw_under_vmap_raises_and_leaves_drawing_possible():
    with pytest.raises(RuntimeError, match="every example would get the same"):
        clove.vmap(lambda x: x + clove.randn())(np.ones(3))
    assert clove.randn(2).shape == (2,)


def test_tensors_of_two_backends_do_not_mix():
    with pytest.raises(TypeError, match=r"two backends, numpy and jax.*\.to\('numpy'\)"):
        clove.numpy.ones(2) * clove.jax.ones(2)


def function_with(rule):
    class Product(clove.Function):
        forward = staticmethod(lambda ctx, x, y: x * y)
        backward = staticmethod(rule)

    return Product.apply


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda ctx, g: g, r"returned 1 gradient\(s\) for 2 argument"),
        (lambda ctx, g: None, r"returned 0 gradient\(s\)"),
        (lambda ctx, g: (g, g, g), r"returned 3 gradient\(s\)"),
        (lambda ctx, g: (g, g.sum()), r"shape \(\) for argument 2, which has shape \(2,\)"),
    ],
)
def test_a_function_that_returns_the_wrong_gradients_is_named(rule, message):
    with pytest.raises(ValueError, match=f"`Product.backward` .*{message}"):
        function_with(rule)(leaf([1, 2]), leaf([3, 4])).sum().backward()


def test_an_exception_in_a_rule_names_the_node_and_leaves_every_grad():
    x, early = leaf([1, 2]), leaf(1)
    x.grad = [7, 7]
    y = function_with(lambda ctx, g: 1 / 0)(x, x)
    loss = y.sum() * early
    with pytest.raises(ZeroDivisionError) as caught:
        loss.backward()
    (note,) = caught.value.__notes__
    assert "`Product` in `y = function_with" in note
    assert "took (2,), (2,) to (2,)" in note
    assert (x.grad.tolist(), early.grad, y.grad, loss.grad) == ([7, 7], None, None, None)
    assert clove.is_grad_enabled()
