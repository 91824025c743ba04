import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import clove


def leaf(data, **options):
    return clove.array(data, requires_grad=True, **options)


def test_every_held_tensor_gets_its_gradient(backend):
    a, b = leaf([23]), leaf([32])
    c = a * b
    d = c.log()
    assert d.backward() is None
    assert_allclose([t.grad.item() for t in (a, b, c, d)], [1 / 23, 1 / 32, 1 / 736, 1])
    assert (a.is_leaf, a.grad_fn, c.is_leaf, repr(c.grad_fn)) == (True, None, False, "<multiply>")


def test_backward_works_on_a_leaf():
    x = leaf(3)
    x.backward()
    assert x.grad.item() == 1


def test_several_elements_start_from_ones_with_a_warning():
    x = leaf([1, 2])
    with pytest.warns(UserWarning, match=r"gradient of its sum\. PyTorch would refuse") as caught:
        (x * x).backward()
    assert (x.grad.tolist(), caught[0].filename) == ([2, 4], __file__)


def test_the_starting_gradient_is_used_and_checked():
    x = leaf([1, 2])
    with pytest.raises(
        ValueError, match=r"gradient has shape \(3,\), but the output has shape \(2,\)"
    ):
        (x * x).backward([1, 2, 3])
    (x * x).backward([10, 100])
    assert x.grad.tolist() == [20, 400]


def test_inputs_limits_who_gets_a_gradient():
    x, y = leaf(2), leaf(3)
    z = x * y
    (z * z).backward(inputs=[x])
    assert (x.grad.item(), y.grad, z.grad) == (36, None, None)


def test_only_what_a_needed_rule_reads_is_saved_and_backward_frees_it():
    x, c = leaf(np.ones(1000)), clove.ones(1000)
    assert clove.graph(x + x).saved_bytes == 0
    assert clove.graph(x * c).saved_bytes == 8000  # c, and not x
    h = x.exp()
    loss = (h * h).sum()
    buffer = weakref.ref(h._data)
    assert clove.graph(loss).saved_bytes == 8000  # h, three times over
    del h
    loss.backward()
    assert (clove.graph(loss).saved_bytes, buffer()) == (0, None)
    assert [node.op.name for node in clove.graph(loss).nodes] == ["exp", "multiply", "sum"]


def test_a_node_that_saved_nothing_can_be_passed_again():
    w = leaf([[1, 2]])
    shared = w.T + 1
    for _ in range(2):
        (shared * shared).sum().backward()
    assert w.grad.tolist() == [[8, 12]]


def test_the_graph_lists_leaves_and_resets_gradients():
    x, y = leaf(2), leaf(3)
    z = x * y
    loss = z * x
    loss.backward()
    graph = clove.graph(loss)
    assert [id(t) for t in graph.leaves] == [id(x), id(y)]
    graph.reset()
    assert [t.grad.item() for t in (x, y, z, loss)] == [0, 0, 0, 0]


def test_steps_are_the_same_pass_and_count_only_when_drained():
    x = leaf(2)
    steps = ((x * x).log() * x).backward_steps()
    first = next(steps)
    assert (first.op, first.upstream.item()) == ("multiply", 1)
    assert_allclose([c.item() for c in first.contributions], [2, np.log(4)])
    assert x.grad is None
    assert clove.is_grad_enabled()
    assert [step.op for step in steps] == ["log", "multiply"]
    assert_allclose(x.grad.item(), 2 + np.log(4))


def test_a_paused_pass_holds_no_saved_value_that_it_has_used():
    h = leaf(np.ones(1000)).sin().exp()
    buffer, steps = weakref.ref(h._data), h.sum().backward_steps()
    del h
    next(steps), next(steps)
    assert buffer() is None


def test_a_hook_sees_the_complete_gradient_and_can_replace_it():
    x, seen = leaf(3), []
    y = x * 2
    y.register_hook(lambda g: seen.append(g.item()))
    y.register_hook(lambda g: g * 10)
    x.register_hook(lambda g: g.clamp_(max=100))
    x.register_hook(lambda g: 0 * g).remove()
    (y * y).backward()
    assert (seen, y.grad.item(), x.grad.item()) == ([12], 120, 100)


def test_a_hook_of_the_wrong_shape_raises():
    x = leaf([1, 2])
    x.register_hook(lambda g: g.sum())
    with pytest.raises(ValueError, match=r"returned shape \(\). Return a tensor of shape \(2,\)"):
        x.sum().backward()
    assert x.grad is None


def test_create_graph_gives_gradients_of_any_order(backend):
    x = leaf(2)
    y, found = x**4, []
    for _ in range(4):
        (y,) = clove.autograd.grad(y, x, create_graph=True)
        found.append(y.item())
    assert (found, x.grad) == ([32, 48, 48, 24], None)


def test_a_gradient_penalty_trains_through_dot_grad():
    x, w = leaf(3), leaf(2)
    (w * x * x).backward(create_graph=True, inputs=x)
    (x.grad**2).backward(inputs=w)  # (2wx)²
    assert w.grad.item() == 8 * 2 * 9


def test_autograd_grad_handles_unused_and_intermediate_inputs():
    x, unused = leaf(2), leaf([1, 1])
    h = x * 3
    y = h * h
    with pytest.raises(RuntimeError, match=r"not computed from input 1.*allow_unused"):
        clove.autograd.grad(y, [x, unused])
    assert clove.autograd.grad(y, unused, allow_unused=True) == (None,)
    found = clove.autograd.grad([y, h], [h, x, unused], [1.0, 10.0], materialize_grads=True)
    assert [g.tolist() for g in found] == [22, 66, [0, 0]]
    assert (x.grad, h.grad) == (None, None)


def test_plans_are_prepared_once_for_each_set_of_inputs(backend):
    x, y, unused = leaf([1, 2]), leaf([3, 4]), leaf(0)
    loss, work = clove.sum(x * y), []
    y.register_hook(work.append)
    clove.clear_cache()
    loss.backward(retain_graph=True)
    assert (clove.cache_stats(), unused.grad, len(work)) == ((1, 0, 1), None, 1)
    clove.autograd.grad(loss, x, retain_graph=True)
    assert (clove.cache_stats(), len(work)) == ((2, 0, 2), 1)
    loss.backward(retain_graph=True)
    stats = clove.cache_stats()
    assert (stats.entries, stats.hits, stats.misses) == (2, 1, 2)
    assert (x.grad.tolist(), y.grad.tolist()) == ([6, 8], [2, 4])
    node = weakref.ref(loss.grad_fn)
    del loss
    assert (node(), clove.cache_stats().entries) == (None, 0)


def test_no_rule_runs_for_an_operand_that_was_not_asked_about():
    x, y = leaf([1, 2]), leaf([3, 4])
    *_, product = clove.sum(x * y).backward_steps(inputs=x)
    assert (product.contributions[0].tolist(), product.contributions[1]) == ([3, 4], None)


def test_grad_modes_nest_decorate_and_survive_exceptions():
    x = leaf(1)
    with clove.no_grad():
        assert not (x * 2).requires_grad
        with clove.enable_grad():
            assert (x * 2).requires_grad
        assert clove.grad(lambda v: v * v)(3.0).item() == 6
    assert not clove.no_grad()(lambda: x * 2)().requires_grad
    with pytest.raises(KeyboardInterrupt), clove.set_grad_enabled(False):
        assert not clove.is_grad_enabled()
        raise KeyboardInterrupt
    assert clove.is_grad_enabled()
    clove.set_grad_enabled(False)
    try:
        assert not (x * 2).requires_grad
    finally:
        clove.set_grad_enabled(True)


def test_modes_belong_to_their_thread():
    x, seen = leaf(1), []
    with clove.no_grad():
        worker = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        worker.start()
        worker.join()
    assert seen == [True]


def test_a_leaf_frozen_between_forward_and_backward_keeps_its_gradient():
    w = leaf(3)
    y = w * w
    w.requires_grad = False
    assert not (w * w).requires_grad
    w.requires_grad_()
    y.backward()
    assert w.grad.item() == 6


def test_detect_anomaly_stops_at_the_rule_that_made_the_infinity():
    x = leaf([0, 0])
    with clove.detect_anomaly(), pytest.raises(FloatingPointError, match="sqrt"):
        (x * x).sum().sqrt().backward()
    assert x.grad is None


def test_a_long_chain_needs_no_recursion_and_no_cycle_collector():
    gc.disable()
    try:
        x = y = leaf(0)
        first = weakref.ref((y := y + 1).grad_fn)
        for _ in range(50_000):
            y = y + x
        y.backward()
        del y
        assert (x.grad.item(), first()) == (50_001, None)
    finally:
        gc.enable()


def test_old_losses_keep_no_large_arrays():
    w, losses, arrays = leaf(np.ones(1000)), [], []
    for _ in range(3):
        batch = clove.randn(1000)
        arrays.append([weakref.ref(batch._data), weakref.ref(w._data)])
        losses.append(((w * batch)[:3] ** 2).sum())
        losses[-1].backward()
        w.data -= 0.1 * w.grad
    del batch
    assert [[each() is not None for each in pair] for pair in arrays] == [
        [False, False],
        [False, False],
        [True, True],  # the most recent graph can still be replayed
    ]


def test_no_grad_decorates_a_generator_piece_by_piece():
    @clove.no_grad()
    def modes():
        yield clove.is_grad_enabled()
        yield clove.is_grad_enabled()

    assert [(inside, clove.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2
