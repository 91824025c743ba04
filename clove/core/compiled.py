"""A fast path for backends that compile: one call for a whole backward pass.

A training loop builds a fresh graph of the same structure at every step. The second time that a
structure is seen, the ordinary pass is run once over a skeleton of it, under the compiler. From
then on, backward only collects the saved values and calls the result.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clove.backends import Array, backend_of
from clove.core.node import Junction, Node
from clove.core.plans import cache

if TYPE_CHECKING:
    from clove.core.backward import Pass

MOST_NODES = 2000
"""Beyond this, compiling takes longer than a loop is likely to win back."""


@dataclass
class _Plan:
    run: Callable[..., Any] | None = None
    failed: bool = False


def run_compiled(backward: Pass) -> bool:
    """Do all of a pass that has not begun and return True, or nothing and return False."""
    order, seeds = backward.order, backward.arrived
    seed = next(iter(seeds.values()), None)
    backend = backend_of(seed)
    if (
        not backend.compiles
        or not seeds
        or len(order) > MOST_NODES
        or not backend.is_concrete(seed)
    ):
        return False

    number: dict[Node | None, int] = {node: i for i, node in enumerate(order)}
    arrays: dict[int, Array] = {}
    key: list[Hashable] = [tuple(number.get(root) for root in seeds)]
    for node in order:
        op = node.op
        if (
            node.hooks
            or node.segment
            or node.freed
            or (op and not (op.traceable and op.compilable))
        ):
            return False
        # An array is known by the order of its first appearance, and a Python number by its value.
        saved = node.saved and tuple(
            _place(value, arrays) if hasattr(value, "dtype") else repr(value)
            for value in node.saved
        )
        parents = tuple(map(number.get, node.parents))
        settings = node.settings and repr(node.settings)
        key.append(
            (op, settings or None, parents, node.shape, node.dtype, saved, backward.shows(node))
        )

    inputs = list(seeds.values()), [array for _, array in arrays.values()]
    if not all(map(backend.is_concrete, inputs[1])):
        return False
    plan: _Plan | None = cache.get(structure := tuple(key))
    if plan is None:
        cache.add(structure, _Plan())
    if plan is None or plan.failed:
        return False
    plan.run = plan.run or backend.compile(_skeleton_pass(backward, arrays))
    try:
        gradients = plan.run(*inputs)
    except Exception:
        plan.failed = True  # the plain path will either manage, or say where the trouble is
        return False

    backward.gradients = {order[i]: g for i, g in gradients.items()}
    backward.arrived = {}
    for node in order:
        if node.saved and backward.leads_on(node):
            node.saved, node.freed = None, True
    return True


def _place(array: Array, arrays: dict[int, Any]) -> tuple[int, Any, Any]:
    return arrays.setdefault(id(array), (len(arrays), array))[0], array.shape, array.dtype


def _skeleton_pass(backward: Pass, arrays: dict[int, Any]) -> Callable[..., dict[int, Array]]:
    """The pass as a pure function of its seeds and saved arrays. It holds none of the graph."""
    twins: dict[Node | None, Node] = {}
    layouts: dict[Node, list[tuple[bool, Any]]] = {}
    for node in reversed(backward.order):
        parents = tuple(map(twins.get, node.parents))
        twin = twins[node] = type(node)(
            node.op, parents, node.settings, node.shape, node.dtype, (), None
        )
        if isinstance(node, Junction) and isinstance(twin, Junction):
            twin.outputs = node.outputs
        twin.keeps = backward.shows(node)
        if node.saved:
            layouts[twin] = [
                (True, arrays[id(v)][0]) if hasattr(v, "dtype") else (False, v) for v in node.saved
            ]
            twin.freed = True  # so that the pass looks in `restored`
    order = [twins[node] for node in backward.order]
    roots = [twins.get(root) for root in backward.arrived]
    kind = type(backward)

    def run(seeds: list[Array], saved: list[Array]) -> dict[int, Array]:
        restored = {
            twin: tuple(saved[value] if is_array else value for is_array, value in layout)
            for twin, layout in layouts.items()
        }
        starts = {root: seed for root, seed in zip(roots, seeds, strict=True) if root}
        skeleton = kind(
            starts, {twin for twin in order if twin.keeps}, order=order, restored=restored
        )
        skeleton.run()
        return {
            i: skeleton.gradients[twin]
            for i, twin in enumerate(order)
            if twin in skeleton.gradients
        }

    return run
