"""Running recorded operations again, for checkpoints and for the stepper.

Replay uses the graph's own record: its operations, and the constants and leaves as they were. It
never calls the user's function again, whose variables may have changed since.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from weakref import ref

from clove.backends import Array
from clove.core.levels import OUTPUT
from clove.core.node import Node, ancestors
from clove.core.operation import Saved


def replay(
    targets: Collection[Node], known: Callable[[Node], Array]
) -> Iterator[tuple[Node, Array, Saved | None]]:
    """Recompute `targets`, and what they need that is not `known`, without changing the graph.

    Yields each node with its output and its saved values, oldest first.
    """
    values: dict[Node, Array] = {}

    def have(node: Node) -> bool:
        if node.op is None:
            return True
        if node in targets or (value := known(node)) is None:
            return False
        values[node] = value
        return True

    order = ancestors(targets, stop=have)
    uses = Counter(parent for node in order for parent in node.parents)
    for node in order:
        assert node.op is not None
        operands = [_operand(node, i, values) for i in range(len(node.parents))]
        if node.op is OUTPUT:
            out, saved = operands[0][node.settings["index"]], None
        else:
            out, saved = node.op.redo(node, operands)
        if uses[node]:
            values[node] = out
        for parent in filter(None, node.parents):
            uses[parent] -= 1
            if not uses[parent]:
                values.pop(parent, None)
        yield node, out, saved


def _operand(node: Node, i: int, values: dict[Node, Array]) -> Array:
    parent = node.parents[i]
    if parent is not None and parent.op is not None:
        return values[parent]
    if (value := node.operand(i)) is None:
        raise RuntimeError(
            f"Cannot recompute {node.describe()}: only the graph of the most recent backward keeps "
            "its large inputs. Run the forward code again."
        )
    return value


_most_recent: list[ref[Node]] = []


def make_most_recent(order: list[Node]) -> None:
    """Keep this graph replayable, and let the previous one's large inputs go."""
    global _most_recent
    # An elementwise operation with a small output has no large input to let go of.
    holders = [ref(n) for n in order if n.given and not (n.keeps and n.op and n.op.pointwise)]
    previous, _most_recent = _most_recent, holders
    if survivors := set(map(operator.call, previous)) - {None}:
        for node in survivors.difference(order):
            if node is not None and node.saved is None and node.segment is None:
                node.release_given()


def recall(nodes: Iterable[Node]) -> dict[Node, Array]:
    """The outputs of `nodes`: from whatever still holds them, or else recomputed."""
    entering: dict[Node, Array] = {}

    def held(node: Node) -> Array:
        if node.segment is not None:
            entering.update(node.segment.inputs)
        if node.tensor is not None:
            return node.tensor._data
        return entering.get(node, node.value)

    values = {node: held(node) for node in nodes}
    missing = {node for node, value in values.items() if value is None}
    values.update((node, out) for node, out, _ in replay(missing, held) if node in missing)
    return values


class Segment:
    """A checkpoint: nodes that have dropped their values, and hold this ticket instead.

    A segment keeps only the values that enter it. It does not point to its own nodes, which would
    make a cycle; a backward pass knows which of them it needs.

    Segments nest. In `a → [b → [c → d] → e]` the inner one needs `b`, which the outer one drops, so
    it has *borrowed* `b`. Replaying the outer one from `a` then *lends* `b` to the inner one.
    """

    def __init__(self, nodes: Collection[Node]) -> None:
        members = set(nodes)
        inner = {node.segment.outermost() for node in members if node.segment is not None}
        entering = {p for node in members for p in node.parents if p and p.op and p not in members}
        inherited = {n: v for segment in inner for n, v in segment.inputs.items()}
        self.inputs: dict[Node, Array] = {
            **{node: inherited[node] for node in entering & inherited.keys()},
            **recall(entering - inherited.keys()),
        }
        self.borrowed: list[Node] = []
        """Values that enter this segment but that an enclosing one has dropped."""
        self.outer: Segment | None = None

        for segment in inner:
            segment.borrowed = [node for node in segment.inputs if node in members]
            for node in segment.borrowed:
                segment.outer = self
                del segment.inputs[node]
        for node in members:
            node.saved = node.preview = None
            if not node.freed:
                node.segment = node.segment or self

    def outermost(self) -> Segment:
        segment = self
        while segment.outer is not None:
            segment = segment.outer
        return segment


class Restorer:
    """One backward pass's recomputed values. The graph itself stays dropped."""

    def __init__(self, order: Iterable[Node]) -> None:
        self.waiting: dict[Segment, set[Node]] = {}
        self.saved: dict[Node, Saved | None] = {}
        self.lent: dict[Segment, dict[Node, Array]] = {}
        for node in order:
            if node.segment is not None and node.op is not OUTPUT:
                self.waiting.setdefault(node.segment, set()).add(node)

    def take(self, node: Node) -> tuple[Saved | None, list[Node]]:
        """`node`'s saved values, and the nodes that had to be recomputed just now to get them."""
        recomputed: list[Node] = []
        if node not in self.saved:
            assert node.segment is not None
            self._restore(node.segment, recomputed)
        return self.saved.pop(node), recomputed

    def _restore(self, segment: Segment, recomputed: list[Node]) -> None:
        if segment.borrowed and segment not in self.lent:
            assert segment.outer is not None
            self._restore(segment.outer, recomputed)
        known = {**self.lent.pop(segment, {}), **segment.inputs}
        own = self.waiting.pop(segment, set())
        inner = {child for each in self.waiting if (child := _child_of(segment, each))}
        asked = {node for child in inner for node in child.borrowed}
        found = {}
        for node, out, saved in replay(own | (asked - known.keys()), known.get):
            recomputed.append(node)
            if node in own:
                self.saved[node] = saved
            if node in asked:
                found[node] = out
        for child in inner:
            self.lent[child] = {node: found.get(node, known.get(node)) for node in child.borrowed}


def _child_of(outer: Segment, segment: Segment | None) -> Segment | None:
    """The segment directly inside `outer` that is, or contains, `segment`."""
    while segment is not None and segment.outer is not outer:
        segment = segment.outer
    return segment
