"""The backward pass: the chain rule, one node at a time.

    arrived = {root: 1}
    for node in newest_first(graph):
        g = arrived.pop(node)
        for parent, contribution in zip(node.parents, node.op.pull(g, node.saved)):
            arrived[parent] += contribution

That is all of it; the rest of this file handles hooks, checkpoints, freeing and errors.
`backward()` drains the generator, and the stepper drives the same one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from weakref import ref

import numpy as np

from clove.backends import Array, backend_of
from clove.core.compiled import run_compiled
from clove.core.levels import OUTPUT, all_tensors
from clove.core.modes import switch, thread, tick
from clove.core.node import Junction, Node, Several
from clove.core.operation import Saved
from clove.core.plans import make_plan
from clove.core.replay import Restorer
from clove.core.shaping import fit_gradient
from clove.core.tensor import Tensor, as_tensor, innermost, snapshot, wrap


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
        self.retain, self.create_graph, self.nested = retain, create_graph, nested
        self.restored = restored or {}
        self.restorer: Restorer | None = None
        self.arrived: dict[Node, Array] = dict(seeds)
        """For each node whose turn has not come, the sum of what has reached it so far."""
        self.gradients: dict[Node, Array] = {}
        """Complete gradients, of the nodes where someone can see them."""
        self.current: Node | None = None
        """The node whose turn it is; after an exception, the one that raised."""

    def turns(self) -> Iterator[Turn]:
        for node in self.order:
            if (
                node.op is None
                or node.op is OUTPUT
                or not (node in self.arrived and self.leads_on(node))
            ):
                self._collect(node)
            else:
                yield self._visit(node)

    def run(self) -> None:
        """Take every turn."""
        with self._modes():
            if self.retain or self.nested or self.create_graph or not run_compiled(self):
                deque(self.turns(), maxlen=0)

    def steps(self) -> Iterator[Turn]:
        """Take turns one at a time, with the caller's modes back in force between them."""
        turns = self.turns()

        def next_turn() -> Turn | None:
            with self._modes():
                return next(turns, None)

        return iter(next_turn, None)

    @contextmanager
    def _modes(self) -> Iterator[None]:
        floor = 0 if self.create_graph else thread.mode.floor if self.nested else tick()
        # An infinity in a gradient is a result. NumPy's warning would point at Clove's own line.
        with switch("floor", floor), np.errstate(all="ignore"):
            yield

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
        if (g := self.arrived.pop(node, None)) is None:
            return None
        if node.hooks:
            g = _run_hooks(node, g)
        if self.shows(node):
            self.gradients[node] = g
        if node.op is OUTPUT:
            self._send(node.parents[0], Several({node.settings["index"]: g}))
            node.segment = node.segment if self.retain else None
        return g

    def _visit(self, node: Node) -> Turn:
        assert node.op is not None
        g = self._collect(node)
        saved, recomputed = self._saved(node)
        wanted = node.parents
        if self.useful is not None:
            wanted = tuple(parent if parent in self.useful else None for parent in wanted)
        try:
            unreduced = node.op.pull(node, g, saved, wanted)
            contributions = [
                None if share is None else fit_gradient(share, parent.shape, parent.dtype)  # type: ignore[union-attr]
                for parent, share in zip(wanted, unreduced, strict=True)
            ]
        except Exception as error:
            error.add_note(_whereabouts(node))
            raise
        if thread.mode.anomaly:
            _check_finite(node, contributions)
        for parent, contribution in zip(wanted, contributions, strict=True):
            if contribution is not None:
                self._send(parent, contribution)
        if not self.retain:
            node.freed = bool(saved)
            node.saved = node.segment = None
        return Turn(node, g, saved, unreduced, contributions, recomputed)

    def _send(self, parent: Node | None, contribution: Array) -> None:
        assert parent is not None
        earlier = self.arrived.get(parent)
        self.arrived[parent] = contribution if earlier is None else earlier + contribution

    def _saved(self, node: Node) -> tuple[Saved, Sequence[Node]]:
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
        elif saved and self.nested:
            saved = tuple(all_tensors(saved))
        return saved or (), recomputed

    def commit(self) -> None:
        """Add this pass's gradients to `.grad`: all of them or, after an exception, none."""
        tensors, previews = [], []
        with self._modes():
            for node, g in self.gradients.items():
                if (tensor := node.tensor) is not None:
                    g = g if tensor._grad is None else tensor._grad + as_tensor(g)
                    tensors.append((tensor, as_tensor(snapshot(g))))
                elif node.grad_preview is not None:
                    g = node.grad_preview + innermost(g)
                if node.keeps:
                    previews.append((node, innermost(g)))
        for tensor, grad in tensors:
            tensor._grad = grad
        for node, preview in previews:
            node.grad_preview = preview


_most_recent: list[ref[Node]] = []


def make_most_recent(order: list[Node]) -> None:
    """Keep this graph replayable, and let the previous one's large inputs go."""
    global _most_recent
    previous, _most_recent = _most_recent, [ref(node) for node in order if node.given]
    if survivors := {node for weak in previous if (node := weak()) is not None}:
        for node in survivors.difference(order):
            if node.saved is None and node.segment is None:
                node.release_given()


def _run_hooks(node: Node, g: Array) -> Array:
    for hook in list((node.hooks or {}).values()):
        seen = as_tensor(snapshot(g))
        try:
            result = hook(seen)
        except Exception as error:
            error.add_note(f"Raised by a hook on the tensor from {node.source}.")
            raise
        result = seen if result is None else result  # a hook may also write to its argument
        if isinstance(result, np.ndarray | np.generic):
            result = wrap(seen.backend.asarray(result))
        if not isinstance(result, Tensor) or result.shape != node.shape:
            got = f"shape {result.shape}" if isinstance(result, Tensor) else type(result).__name__
            raise ValueError(
                f"A hook on the tensor from {node.source} returned {got}. Return a tensor of shape "
                f"{node.shape}, or None to leave the gradient as it is."
            )
        result = fit_gradient(result, node.shape, node.dtype)
        g = as_tensor(snapshot(result)) if isinstance(g, Tensor) else innermost(result)
    return g


def _whereabouts(node: Node) -> str:
    shapes = ", ".join(str(parent.shape) for parent in node.parents if parent is not None)
    outputs = (
        [shape for _, shape, _ in node.outputs] if isinstance(node, Junction) else [node.shape]
    )
    return (
        f"Raised in the backward rule of {node.describe()}, which took {shapes} to "
        f"{', '.join(map(str, outputs))}. No `.grad` has been changed."
    )


def _check_finite(node: Node, contributions: Sequence[Array]) -> None:
    for i, contribution in enumerate(contributions):
        raw = innermost(contribution)
        if raw is not None and (backend := backend_of(raw)).is_concrete(raw):
            if not backend.xp.all(backend.xp.isfinite(raw)):
                raise FloatingPointError(
                    f"The backward rule of {node.describe()} gave operand {i + 1} a gradient that "
                    "holds NaN or infinity. Check that operation's inputs at the edge of its domain."
                )
