"""In-place syntax never corrupts a gradient and never loses a write."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import clove
from clove.ops.views import chain

pytestmark = pytest.mark.usefixtures("backend")


def leaf(data):
    return clove.array(data, requires_grad=True)


def run(statement, **names):
    exec(statement, {"clove": clove, **names})


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        ("p.data -= 0.5 * p.grad", [0, 0]),
        ("p.data = p.data - 0.5 * p.grad", [0, 0]),
        ("with clove.no_grad(): p -= 0.5 * p.grad", [0, 0]),
        ("p.data.add_(p.grad, alpha=-0.5)", [0, 0]),
        ("p.detach().zero_()", [0, 0]),
        ("p.data[1] = 7", [1, 7]),
        ("p.data[1] += 7", [1, 9]),
        ("p.data[0].fill_(5)", [5, 2]),
        ("p.data.reshape(1, 2)[0][::-1][0] = 7", [1, 7]),
        ("with clove.no_grad(): p[[0]] *= 3", [3, 2]),
        ("with clove.no_grad(): p.copy_([8, 9])", [8, 9]),
        ("with clove.no_grad():\n for w, g in zip(p, p.grad): w -= g", [-1, -2]),
        ("for w in p.data: w += 1", [2, 3]),
        ("p.data.contiguous().to(p.dtype).double().zero_()", [0, 0]),
    ],
)
def test_an_update_changes_a_parameter_but_not_a_graph_already_recorded(update, expected):
    p = leaf([1, 2])
    (p * p).sum().backward()
    earlier = (p**3).sum()
    run(update, p=p)
    assert (p.tolist(), p.is_leaf, p.requires_grad) == (expected, True, True)
    p.grad = None
    earlier.backward()
    assert p.grad.tolist() == [3, 12]


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        ("p.grad.zero_()", [0, 0]),
        ("p.grad.data.zero_()", [0, 0]),
        ("p.grad[p.grad > 0] = 0", [0, 0]),
        ("p.grad[0] = 5", [5, 1]),
        ("p.grad *= 3", [3, 3]),
    ],
)
def test_a_write_to_one_gradient_leaves_the_others(update, expected):
    p, q = leaf([1, 2]), leaf([3, 4])
    (p + q).sum().backward()  # both get the very same array
    run(update, p=p)
    assert (p.grad.tolist(), q.grad.tolist()) == (expected, [1, 1])


@pytest.mark.parametrize(
    "statement",
    [
        "t[0][1] = 50",
        "t[0] += 10",
        "t[0, 1] += 10",
        "t[:, ::2][1] *= -1",
        "t.T[0] = [7, 8]",
        "t.reshape(-1)[4] = 50",
        "t[[0, 0], [1, 1]] += 10",
        "t[t > 2] = 0",
        "t[t > 2] = [7, 8, 9]",
        "t[[0, 1]][0] = 50",
        "row = t[1]; row += 1; row *= 2",
        "flat = t.reshape(-1); flat[:3][0] = 9; flat[5] = 8; t += flat.sum()",
        "for row in t: row -= 1",
        "total = t[0, 0]; total += 5",
        "t[0] = t[1]",
        "a, b = t; a += 1; b *= 2",
        "import numpy; numpy.add.at(t, ([0, 0], [1, 1]), [10, 20])",
        "t[:] = t[::-1]",
    ],
)
def test_writes_act_as_numpys_do(statement):
    expected = np.arange(6.0).reshape(2, 3)
    t = clove.array(expected)
    run(statement, t=expected)
    run(statement, t=t)
    assert_array_equal(t.numpy(), expected)


def test_gradients_follow_writes_through_views():
    def f(x, v):
        t = x * 1
        t[0][1] = v * v
        t[1] *= t[0]
        t.T[2] += v
        return t * t

    assert clove.gradcheck(f, (np.arange(1.0, 7).reshape(2, 3), 0.5), order=2)


def test_writing_to_a_saved_value_leaves_its_gradient():
    x = leaf([0, 1])
    y = x.exp()
    loss = y.sum()
    y *= 100
    y.data[0] = 5
    (loss + y[1]).backward()
    np.testing.assert_allclose(x.grad, [1, 101 * np.e])


def test_one_augmented_item_assignment_records_one_assignment():
    t = leaf([[1, 2]]) * 1
    t[0] += 1
    assert [node.op.name for node in clove.graph(t).nodes] == ["multiply", "index", "add", "assign"]


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("p += 1", RuntimeError, "leaf.*no_grad"),
        ("p[0] = 1", RuntimeError, "leaf.*no_grad"),
        ("p[:1] += 1", RuntimeError, "leaf.*no_grad"),
        ("t += clove.ones(2, 2)", ValueError, r"shape \(2,\) into \(2, 2\)"),
        ("t[0] = [1, 2]", ValueError, r"shape \(2,\) to a part of shape \(\)"),
        ("t[2] = 1", IndexError, "Index 2 is out of range"),
        ("t[[0, 2]] = 1", IndexError, "Index 2 is out of range"),
        ("n += 0.5", TypeError, "dtype=float"),
        ("n[0] = p[0]", TypeError, "dtype=float"),
        ("t.flatten()[0] = 5", RuntimeError, r"t\[i, j\] = v"),
        ("t.expand(3, 2)[0] = 5", RuntimeError, r"t\[i, j\] = v"),
        ("t += 1; new = t[:1]; t -= 1; new += 1", RuntimeError, "base has changed"),
        ("p.data = [1, 2, 3]", ValueError, "old shape"),
        ("p.grad = [1, 2, 3]", ValueError, "tensor's shape"),
        ("t.numpy()[0] = 5", ValueError, "read-only"),
        ("def f(x): t[0] = x; return x\nclove.grad(f)(1.0)", RuntimeError, "outside `grad`"),
    ],
)
def test_a_write_that_cannot_be_done_raises_and_changes_nothing(statement, error, message):
    p, t, n = leaf([1, 2]), clove.array([1.0, 2.0]), clove.array([1, 2])
    with pytest.raises(error, match=message):
        run(statement, p=p, t=t, n=n)
    assert p.tolist() == t.tolist() == n.tolist() == [1, 2]
    assert p.is_leaf


def test_a_leaf_made_from_a_view_is_a_variable_of_its_own():
    source = clove.array([1.0, 2.0])
    a, _ = source
    a.requires_grad_()
    with clove.no_grad():
        for p in [a]:
            p -= 5
    source[0] = a * 1
    source.sum().backward()
    assert (a.item(), a.grad.item(), source.tolist()) == (-4, 1, [-4, 2])


def test_repeated_detaching_and_overwriting_leave_no_trail():
    x, h = clove.ones(2), leaf([1, 2]) * 1
    for _ in range(50):
        x = x.detach()
        h.data -= 1
    assert (len(chain(x)), len(clove.graph(h).nodes), h.tolist()) == (1, 2, [-49, -48])


def test_jaxs_updates_make_new_tensors():
    x = leaf([1, 2, 3])
    y = x.at[0].set(9).at[np.array([1, 1])].add(x[2])
    y.sum().backward()
    assert (x.tolist(), y.tolist(), x.grad.tolist()) == ([1, 2, 3], [9, 8, 3], [0, 1, 3])
