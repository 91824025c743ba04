import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import clove
from clove.core.operation import Operation

pytestmark = pytest.mark.usefixtures("backend")
X = np.array([0.5, -1.0, 2.0])


def test_grad_of_a_python_function_with_control_flow():
    def f(x):
        while x < 10:
            x = x * x
        return x

    assert clove.grad(f)(2).item() == 32
    assert_allclose(clove.grad(lambda x: 1 / (1 + clove.exp(-x)))(2.0), 0.104993585)


def test_nested_arguments_aux_and_ignored_inputs():
    def f(params, x, *, power):
        y = params["w"][0] * x**power
        return y, {"y": y, "note": "text"}

    params = {"w": [2.0, np.ones(2)], "unused": (1,)}
    (value, aux), (dparams, dx) = clove.value_and_grad(f, (0, 1), has_aux=True)(
        params, 3.0, power=2
    )
    assert (value.item(), (aux["y"] + 1).item(), aux["note"], dx.item()) == (18, 19, "text", 12)
    assert clove.tree_map(lambda g: g.tolist(), dparams) == {"w": [9, [0, 0]], "unused": (0,)}
    assert clove.grad(lambda x: 5.0)(1.0).item() == 0


def forward(f):
    return lambda x: clove.jvp(f, (x,), (1.0,))[1]


@pytest.mark.parametrize(
    "modes", list(itertools.product([clove.grad, forward, clove.jacfwd, clove.jacrev], repeat=3))
)
def test_any_three_modes_give_the_third_derivative(modes):
    def f(x):
        return clove.exp(2 * x) * x

    for mode in modes:
        f = mode(f)
    assert_allclose(f(0.5), (8 * 0.5 + 12) * np.e)


@pytest.mark.parametrize("name", ["jacrev", "jacfwd", "hessian"])
def test_jacobians_have_jaxs_nesting_and_values(name):
    def f(xp):
        return lambda p, y: {"a": xp.outer(xp.sin(p["x"]), y) * p["s"], "b": [xp.sum(y**3)]}

    args = {"x": X, "s": 1.5}, X[:2]
    found = getattr(clove, name)(f(clove), (0, 1))(*args)
    with jax.enable_x64(True):
        expected = jax.jit(getattr(jax, name)(f(jnp), (0, 1)))(*args)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for got, right in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(got.numpy(), right, atol=1e-12, strict=True)


def test_a_pullback_can_be_used_again_with_one_plan():
    clove.clear_cache()
    _, pull = clove.vjp(lambda x: x * x, X)
    assert [pull(u)[0].tolist() for u in np.eye(3)[:2]] == [[1, 0, 0], [0, -2, 0]]
    assert clove.cache_stats() == (1, 1, 1)


def test_forward_mode_is_one_pass_and_records_nothing():
    seen = []

    def f(x):
        seen.append(y := clove.sin(x) * x)
        return y

    assert_allclose(clove.jvp(f, (X,), (np.ones(3),))[1], np.cos(X) * X + np.sin(X))
    assert [y.grad_fn for y in seen] == [None]


def test_vmap_does_the_same_work_for_any_number_of_examples(monkeypatch):
    kernels, compute = [], Operation.compute
    monkeypatch.setattr(Operation, "compute", lambda op, *a: kernels.append(op) or compute(op, *a))

    def count(examples):
        kernels.clear()
        f = clove.grad(lambda w, x, i: clove.log_softmax(clove.tanh(x @ w))[i])
        clove.vmap(f, (None, 0, 0))(
            np.ones((3, 2)), np.ones((examples, 3)), np.zeros(examples, int)
        )
        return len(kernels)

    assert 0 < count(2) == count(50)


def test_vmap_axes():
    A = np.arange(6.0).reshape(2, 3)
    out = clove.vmap(
        lambda p, k: (p["a"] * p["b"] + k, 7.0, p["b"]), ({"a": 1, "b": None},), (-1, 0, None)
    )
    scaled, constant, shared = out({"a": A, "b": 2.0}, k=X)
    assert (scaled.tolist(), constant.tolist(), shared.item()) == ((2 * A + X).tolist(), [7] * 3, 2)
    assert_allclose(
        clove.vmap(clove.vmap(clove.multiply, (None, 0)), (0, None))(X, X[:2]), np.outer(X, X[:2])
    )
    rows = np.array([[1, 1], [0, 2]])
    gradient = clove.vmap(clove.grad(lambda x, i: x[i].sum()))(A, rows)
    assert gradient.tolist() == [[0, 2, 0], [1, 0, 1]]


def test_backward_works_on_a_transforms_result():
    w = clove.array(3.0, requires_grad=True)
    clove.vmap(clove.grad(lambda x: w * w * x * x))(X).sum().backward()
    assert_allclose(w.grad, 4 * 3 * X.sum())


@pytest.mark.parametrize("mode", [clove.grad, forward])
def test_stop_gradient_and_no_grad_make_constants_in_both_modes(mode):
    def under_no_grad(x):
        with clove.no_grad():
            constant = x * 1
        return constant * x

    assert mode(under_no_grad)(3.0).item() == 3
    assert mode(lambda x: clove.stop_gradient(x) * x)(3.0).item() == 3


def test_a_tensor_that_escaped_is_refused():
    kept = []
    clove.grad(lambda x: kept.append(x) or x)(1.0)
    with pytest.raises(RuntimeError, match=r"inside `grad`.*has finished"):
        kept[0] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: clove.grad(lambda x: (x * x).backward())(1.0),
            "Backward cannot run inside `grad`",
        ),
        (lambda: clove.grad(lambda x: x)(X), r"one number, not shape \(3,\)"),
        (lambda: clove.grad(lambda x: (x, x))(1.0), "has_aux=True"),
        (lambda: clove.grad(lambda x: x, has_aux=True)(1.0), "must return a pair"),
        (lambda: clove.grad(lambda x: None)(1.0), "lack a `return`"),
        (lambda: clove.grad(clove.sin, 1)(1.0), "argnums is 1"),
        (lambda: clove.grad(clove.ones(1)), r"t\.backward\(\)"),
        (lambda: clove.jvp(clove.sin, 1.0, 1.0), "as tuples"),
        (lambda: clove.jvp(clove.sin, (X,), (1.0,)), r"tangent has shape \(\)"),
        (lambda: clove.vmap(clove.add)(X, X[:2]), r"sizes \[3, 2\]"),
        (lambda: clove.vmap(clove.sin)([1.0, 2.0]), r"clove\.array\(list\)"),
        (lambda: clove.vmap(clove.add, (0,))(X, X), "in_axes"),
        (lambda: clove.vmap(clove.sin, 0, None)(X), "differs between examples"),
        (lambda: clove.vmap(lambda x: x[x > 0])(np.eye(2)), "Indexing by a mask"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()


def test_a_function_of_floats_computes_the_same_under_a_transform():
    def cube(x):
        result = x
        for _ in range(2):
            result *= x
        return result

    assert [t.item() for t in clove.value_and_grad(cube)(2.0)] == [8, 12]
    assert [t.item() for t in clove.jvp(cube, (2.0,), (1.0,))] == [8, 12]
    assert clove.vmap(cube)(X).tolist() == (X**3).tolist()
    assert clove.jit(cube)(2.0).item() == 8
    assert clove.gradcheck(cube, 2.0)
