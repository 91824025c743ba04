"""Describes nodes as cards and edges, which is all that a picture needs to know of a graph."""

import re
from collections.abc import Iterable, Sequence

from clove.backends import Array
from clove.core.graph import Graph
from clove.core.levels import OUTPUT
from clove.core.node import Junction, Node
from clove.core.tensor import Tensor, innermost
from clove.explain.data import Card, Edge, Held, Snapshot
from clove.explain.expressions import Symbol, call, write
from clove.explain.names import Names, printable
from clove.explain.summaries import Arrays, is_array

MOST_CARDS = 400
_LONGEST_EXPRESSION = 40
_MOST_OPERANDS = 8

SavedValues = Iterable[tuple[int | None, str, Array]]


class TooLarge(ValueError):
    """A graph has more nodes than one picture can show."""


def check_size(order: Sequence[Node]) -> None:
    if len(order) > MOST_CARDS:
        raise TooLarge(
            f"This graph has {len(order):,} nodes, and a picture shows at most {MOST_CARDS}. "
            "Draw a smaller part: fewer layers or turns of a loop, or `detach()` an earlier result."
        )


def held(graph: Graph, node: Node) -> Array:
    """A node's value at forward time, if the graph or the user still has it."""
    value = graph.value(node)
    return innermost(node.tensor) if value is None and node.op else value


def expression(node: Node, names: Names) -> str:
    """What `node` computes, in terms of its operands' names: `a * b`, `sum(x, axis=0)`."""
    if node.op is None:
        return ""
    if node.op is OUTPUT:
        return f"{names.operand(node, 0)}[{node.settings['index']}]"
    count = len(node.parents)
    if count > _MOST_OPERANDS:
        return f"{printable(node.op.name)}({names.operand(node, 0)}, … {count - 1} more)"
    operands = tuple(Symbol(i) for i in range(count))
    # A reduction to one number needs no list of its axes.
    settings = {k: v for k, v in node.settings.items() if node.shape or k != "axis"}
    full = [names.operand(node, i, bare=not node.op.symbol) for i in range(count)]
    # If it is too long, the settings go first, and then the paths in names like `model.fc.weight`.
    essential = {k: v for k, v in settings.items() if k == "key"}
    short = [re.sub(r"^[\w\[\].]+\.(?=[a-zA-Z])", "…", name) for name in full]
    for shown, called in ((settings, full), (essential, full), (essential, short)):
        pieces = write(call(node.op, operands, shown))
        text = "".join(piece if isinstance(piece, str) else called[piece.key] for piece in pieces)
        if len(text) <= _LONGEST_EXPRESSION:
            return text
    return text[: _LONGEST_EXPRESSION - 1] + "…"


def name_saved(node: Node, saved: SavedValues, names: Names) -> dict[str, Array]:
    """Saved arrays by the names that the user knows them by. `x * x` saves one, not two."""
    named = {}
    for slot, own_name, value in saved:
        if is_array(value):
            if slot is not None:
                name = names.operand(node, slot)
            else:
                name = names[node] if own_name == "out" else printable(own_name)
            named[name] = innermost(value)
    return named


def card(
    node: Node, names: Names, arrays: Arrays, value: Array, gradient: Array, saved: SavedValues
) -> Card:
    several = isinstance(node, Junction)
    kept = name_saved(node, saved, names)
    constants = {
        names.operand(node, i): node.operand(i)
        for i, parent in enumerate(node.parents)
        if parent is None and is_array(node.operand(i))
    }
    return Card(
        name=names[node],
        expression=expression(node, names),
        kind=(
            "junction"
            if several
            else "output"
            if node.op is OUTPUT
            else "operation"
            if node.op
            else "leaf"
        ),
        value=None if several else arrays.add_if_held(innermost(value)),
        gradient=None if several else arrays.add_if_held(innermost(gradient)),
        saved=[Held(name=name, array=arrays.add(array)) for name, array in kept.items()],
        constants=[
            Held(name=name, array=arrays.add(array))
            for name, array in constants.items()
            if name not in kept
        ],
        restored=None,
        span=None,
    )


def number_edges(order: Sequence[Node]) -> dict[tuple[Node, int], int]:
    """The number of each edge, by its user and which of the user's operands it is."""
    slots = ((node, i) for node in order for i, parent in enumerate(node.parents) if parent)
    return {slot: number for number, slot in enumerate(slots)}


def edges(order: Sequence[Node]) -> list[Edge]:
    index = {node: number for number, node in enumerate(order)}
    return [
        Edge(operand=index[parent], user=index[node])
        for node in order
        for parent in filter(None, node.parents)
    ]


def snapshot(outputs: Sequence[Tensor], *, values: bool, saved: bool, grads: bool) -> Snapshot:
    """The graph behind `outputs`, with what it holds now. Nothing is recomputed."""
    graph = Graph(*outputs)
    check_size(graph.order)
    names, arrays = Names(graph.order), Arrays()
    cards = []
    for node in graph.order:
        value = held(graph, node) if values else None
        gradient = node.grad if grads else None
        cards.append(
            card(node, names, arrays, value, gradient, node.saved_values() if saved else ())
        )
    return Snapshot(
        cards=cards,
        edges=edges(graph.order),
        arrays=arrays.summaries,
        shapes=[list(node.shape) for node in graph.order],
        lost=["dropped" if node.dropped else "freed" if node.freed else "" for node in graph.order],
    )
