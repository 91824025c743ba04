"""`step_forward`: its tangents, formulas and table, from Python."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import clove
from clove.core.tensor import is_float
from clove.testing.samples import SAMPLES


def f(x1, x2):
    return clove.log(x1) + x1 * x2 - clove.sin(x2)


def test_two_forward_passes_give_what_one_reverse_pass_does(backend):
    first, second = (clove.step_forward(f, (2, 5), v) for v in [(1, 0), (0, 1)])
    assert first.run().tangent.item() == pytest.approx(1 / 2 + 5)
    assert second.run().tangent.item() == pytest.approx(2 - math.cos(5))
    _, x1, x2, *_, output, summary = (line.split() for line in first.table().splitlines())
    assert (x1[-1], x2[-1], output[-4:-2]) == ("5.5", "1.716", ["5.5", "1.716"])
    assert "forward mode needs 2 passes" in " ".join(summary)


def test_steps_go_from_the_inputs_to_the_output():
    s = clove.step_forward(f, (2.0, 5.0), (1.0, 3.0))
    assert (len(s), s.tangent("x2").item(), s.tangent("v2")) == (5, 3, None)
    assert [s.step().op, s.step().op] == ["log", "multiply"]
    assert s.tangent("v2").item() == 11
    assert str(s.seek(2)).endswith("\n    11 = 1 × 5 + 3 × 2")
    assert s.back().value.item() == pytest.approx(math.log(2))
    assert s.run(lambda step: step.op == "sin").position == 4
    with pytest.raises(IndexError, match=r"no position 6.* from 0 .* to 5"):
        s.seek(6)


def test_run_finds_the_first_infinite_tangent():
    s = clove.step_forward(lambda x: (x * 2).sqrt() + 1, (0.0,), (1.0,))
    assert s.run("nonfinite").op == "sqrt"


def test_every_operation_gives_the_tangent_that_jvp_does_and_has_a_formula():
    checked = 0
    for sample in SAMPLES:

        def first(*xs, sample=sample):
            return next(filter(is_float, sample.run(*xs)), None)

        leaves = [clove.array(x, requires_grad=True) for x in sample.variables]
        if not getattr(first(*leaves), "requires_grad", False):
            continue
        directions = [np.cos(x * 7) for x in sample.variables]
        s = clove.step_forward(first, sample.variables, directions)
        if last := s.run():
            expected = clove.jvp(first, sample.variables, directions)[1]
            found = s.tangent(s._root)
            assert_allclose(
                0 if found is None else found, expected, atol=1e-12, err_msg=repr(sample)
            )
            assert last.name in str(last) and "reverse mode" in s.table()
            checked += 1
    assert checked > 200


def test_nested_inputs_are_named_and_other_parameters_are_left_alone(backend):
    scale = clove.array(3.0, requires_grad=True)
    s = clove.step_forward(
        lambda p: (p["w"] * scale.exp()).sum(), ({"w": np.ones(2)},), ({"w": np.array([1.0, 2])},)
    )
    assert s.step().tangent is None
    assert s.run().tangent.item() == pytest.approx(3 * math.exp(3))
    assert s.tangent('p["w"]').tolist() == [1, 2]
    assert scale.grad is None


def test_a_custom_function_uses_its_own_jvp():
    class Odd(clove.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, g: g)
        jvp = staticmethod(lambda ctx, v: v * 7)

    step = clove.step_forward(lambda x: Odd.apply(x), (1.0,), (2.0,)).run()
    assert step.tangent.item() == 14 and "Odd.jvp(…)" in str(step)


def test_a_folded_pass_takes_a_group_in_one_step():
    def chain(x):
        for _ in range(60):
            x = x.sin()
        return x

    s = clove.step_forward(chain, (1.0,), (1.0,))
    story = s._answers.first_scene()["story"]
    assert len(story["steps"]) < 10 and story["steps"][-1]["position"] == 60
    opened = s._answers.answer("scene", {"opened": [], "position": 2})["story"]
    assert [step["position"] for step in opened["steps"]][:3] == [1, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((clove.sin, 1.0, 1.0), "as tuples"),
        ((clove.sin, (1.0,), (np.ones(2),)), "has shape"),
        ((lambda x: (x, x), (1.0,), (1.0,)), "one tensor"),
        ((lambda x: x.detach(), (1.0,), (1.0,)), "does not depend"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        clove.step_forward(*arguments)
