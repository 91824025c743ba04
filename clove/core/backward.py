"""The backward pass: the chain rule, one node at a time.

    arrived = {root: 1}
    for node in newest_first(graph):
        g = arrived.pop(node)
        for parent, contribution in zip(node.parents, node.op.pull(g, node.saved)):
            arrived[parent] += contribution

That is all of it; the rest of this file fits in hooks, checkpoints, freeing and errors.
`backward()` drains the generator, and the stepper drives the same one.
"""

from __future__ import annotations

import operator
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from clove.backends import Array
from clove.core.compiled import run_compiled
from clove.core.hooks import run_hooks
from clove.core.levels import OUTPUT, all_tensors
from clove.core.lineage import noting_origins
from clove.core.modes import thread, tick
from clove.core.node import Junction, Node, Several
from clove.core.operation import Saved
from clove.core.plans import make_plan
from clove.core.replay import Restorer
from clove.core.shaping import fit_gradient
from clove.core.tensor import Tensor, as_tensor, innermost, snapshot, wrap

_committing = threading.RLock()
NUMPY = (np.ndarray, np.generic)


class Turn(NamedTuple):
    """What happened at one node. Lists have an entry for each operand, None if it got nothing."""

    node: Node
    upstream: Array
    """The node's complete gradient, after its hooks. At a junction, a `Several`."""
    saved: Saved
    unreduced: Sequence[Array]
    """What the rules gave, before the sum over broadcast axes."""
    contributions: Sequence[Array]
    recomputed: Sequence[Node]
    """Nodes that a checkpoint ran again for this turn."""


class Pass:
    """One backward pass. Gradients in flight live here, so nothing changes until `commit`."""

    def __init__(
        self,
        seeds: Mapping[Node, Array],
        inputs: Collection[Node] | None = None,
        *,
        order: list[Node] | None = None,
        retain: bool = True,
        create_graph: bool = False,
        nested: bool = False,
        restored: Mapping[Node, Saved | None] | None = None,
    ) -> None:
        """
        `seeds`: the gradient that each root starts with.
        `inputs`: the nodes whose gradients are wanted; by default, all that anyone can see.
        `nested`: the gradients are tensors of older levels, which follow this pass in their turn.
        `restored`: saved values to use in place of freed ones.
        """
        self.order = make_plan(list(seeds), inputs) if order is None else order
        self.inputs = inputs
        self.useful = None if inputs is None else set(self.order)
        self.retain, self.create_graph = retain, create_graph
        self.traced = create_graph or nested
        """Whether the gradients are tensors, and not raw arrays."""
        self.watched = True
        """Whether anyone looks at the turns."""
        self.buffers: dict[Node, np.ndarray] = {}
        self.restored = restored or {}
        self.restorer: Restorer | None = None
        self.arrived: dict[Node, Array] = dict(seeds)
        """For each node whose turn has not come, the sum of what has reached it so far."""
        self.gradients: dict[Node, Array] = {}
        """Complete gradients, of the nodes where someone can see them."""
        self.current: Node | None = None
        """The node whose turn it is; after an exception, the one that raised."""

    def turns(self) -> Iterator[Turn]:
        """The pass itself. It reports each turn, unless `run` has said that nobody is watching."""
        for node in noting_origins(self.order, self.arrived) if self.create_graph else self.order:
            op = node.op
            if op is None or op is OUTPUT or (self.useful and not self.leads_on(node)):
                self._collect(node)
            elif node in self.arrived or node in self.buffers:
                yield self._visit(node)

    def run(self) -> None:
        """Take every turn, with nobody watching."""
        self.watched = thread.mode.anomaly is not None
        if self.retain or self.traced or self.watched or not run_compiled(self):
            self._in_own_modes(deque, self.turns(), 0)

    def steps(self) -> Iterator[Turn]:
        """Take turns one at a time, with the caller's modes back in force between them."""
        turns = self.turns()
        return iter(lambda: self._in_own_modes(next, turns, None), None)

    # An infinity in a gradient is a result, and NumPy's warning would point at Clove's own line.
    @np.errstate(all="ignore")
    def _in_own_modes(self, work: Callable[..., Any], *args: Any) -> Any:
        """Call `work`, recording it only if the pass is to be differentiated in its turn."""
        mode = thread.mode
        before, scope = mode.floor, mode.scope
        try:
            mode.floor = 0 if self.create_graph else before if self.traced else tick()
            return work(*args)
        finally:
            mode.floor, mode.scope = before, scope

    def leads_on(self, node: Node) -> bool:
        """Whether any of `node`'s parents is on the way to a gradient that is wanted."""
        return self.useful is None or not self.useful.isdisjoint(node.parents)

    def shows(self, node: Node) -> bool:
        """Whether anyone will see `node`'s gradient."""
        if self.inputs is not None:
            return node in self.inputs
        return node.keeps or node.tensor is not None

    def _collect(self, node: Node) -> Array:
        """Every use of `node` has reported, so its gradient is complete."""
        self.current = node
        if self.buffers and node in self.buffers:
            self._send(node, self.buffers.pop(node))
        if (g := self.arrived.pop(node, None)) is None:
            return None
        if node.hooks:
            g = run_hooks(node, g)
        if (node.keeps and self.inputs is None) or self.shows(node):
            self.gradients[node] = g
        if node.op is OUTPUT:
            self._send(node.parents[0], Several({node.settings["index"]: g}))
            node.segment = node.segment if self.retain else None
        return g

    def _send(self, parent: Any, contribution: Array) -> None:
        arrived = self.arrived
        arrived[parent] = arrived[parent] + contribution if parent in arrived else contribution

    def _visit(self, node: Node) -> Any:
        """One turn: run the node's rules, send the results on, and free what it saved."""
        op: Any = node.op
        g = self._collect(node)
        saved, recomputed = node.saved or (), ()
        if node.segment or node.freed or self.traced:
            saved, recomputed = self._recover(node)
        wanted: Sequence[Any] = node.parents
        if self.useful is not None:
            wanted = [parent if parent in self.useful else None for parent in wanted]

        try:
            if op.add_into and not self.watched and isinstance(g, NUMPY):
                unreduced = self._add_in_place(node, g, saved)
            else:
                unreduced = op.pull(node, g, saved, wanted)
        except Exception as error:
            error.add_note(_whereabouts(node))
            raise
        contributions, arrived = unreduced, self.arrived
        for i, share in enumerate(unreduced):
            if share is None:
                continue
            parent = wanted[i]
            if share.shape != parent.shape or share.dtype is not parent.dtype:
                contributions = list(contributions) if contributions is unreduced else contributions
                contributions[i] = share = fit_gradient(share, parent.shape, parent.dtype)
            arrived[parent] = arrived[parent] + share if parent in arrived else share

        turn = None
        if self.watched:
            turn = Turn(node, g, saved, unreduced, contributions, recomputed)
            if thread.mode.anomaly:
                thread.mode.anomaly(turn)
        if not self.retain and (saved or node.segment):
            node.saved, node.segment, node.freed = None, None, bool(saved)
        return turn

    def _add_in_place(self, node: Any, g: Array, saved: Saved) -> list[Array]:
        """A fast path for `x[i]`, whose gradient is otherwise as large as all of `x`.

        Without it, a loop that reads each of n elements would take n² steps to differentiate.
        """
        source = node.parents[0]
        if source not in self.buffers:
            self.buffers[source] = np.zeros(source.shape, source.dtype)
        node.op.add_into(self.buffers[source], g, *saved[1:-1], **node.settings)
        return []

    def _recover(self, node: Node) -> tuple[Saved, Any]:
        """Saved values that are not simply on the node, or that must be tensors."""
        assert node.op is not None
        saved, recomputed = node.saved, list[Node]()
        if node.segment is not None:
            self.restorer = self.restorer or Restorer(self.order)
            saved, recomputed = self.restorer.take(node)
        elif node.freed and (saved := self.restored.get(node)) is None:
            raise RuntimeError(
                f"Cannot run backward through {node.source} again: its saved values were freed by "
                "the first backward. Run the forward code again, or pass retain_graph=True the "
                "first time."
            )
        if saved and self.create_graph:
            saved = node.op.rewrap(node, saved)
        elif saved and self.traced:
            saved = tuple(all_tensors(saved))
        return saved or (), recomputed

    def commit(self) -> list[Tensor]:
        """Add this pass's gradients to `.grad`, all or none, and return the tensors changed."""
        with _committing:  # two threads may share a leaf
            return self._commit()

    def _commit(self) -> list[Tensor]:
        totals, previews = {}, []
        for node, g in self.gradients.items():
            tensor = node.owner()
            if tensor is not None and tensor._tag is node:
                total = as_tensor(snapshot(g)) if self.traced else wrap(g)
                if tensor._grad is not None:
                    total = self._in_own_modes(operator.add, tensor._grad, total)
                totals[tensor] = total
                g = total._data
            elif node.grad_preview is not None:
                g = node.grad_preview + innermost(g)
            previews.append(innermost(g) if self.traced else g)
        # One call into C, which Ctrl-C cannot cut in two.
        deque(map(setattr, totals, repeat("_grad"), totals.values()), 0)
        for node, preview in zip(self.gradients, previews, strict=True):
            if node.keeps:
                node.grad_preview = preview
        return [*totals]


def _whereabouts(node: Node) -> str:
    shapes = ", ".join(str(parent.shape) for parent in node.parents if parent is not None)
    outputs = (
        [shape for _, shape, _ in node.outputs] if isinstance(node, Junction) else [node.shape]
    )
    return (
        f"Raised in the backward rule of {node.describe()}, which took {shapes} to "
        f"{', '.join(map(str, outputs))}. No `.grad` has been changed."
    )
