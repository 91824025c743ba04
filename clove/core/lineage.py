"""Notes where the operations of a `create_graph` pass came from, so that pictures can say so.

Every node already keeps its scope. So the pass opens one scope for itself and one within it for
each rule, and neither an ordinary pass nor an ordinary node pays anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import ref

from clove.backends import Array
from clove.core.modes import Scope, thread, tick
from clove.core.node import Node
from clove.core.source import Site


class Mention(NamedTuple):
    """Enough to speak of a node, without keeping it or its saved values alive."""

    node: Callable[[], Node | None]
    site: Site
    name: str | None
    op: str
    derived: bool
    """Whether a rule recorded it. Its site is then that of the rule's own node."""


@dataclass(frozen=True, eq=False)
class PassScope(Scope):
    order: int
    """1 for a gradient, 2 for the gradient of anything made from a gradient, and so on."""
    root: Mention | None
    """What was differentiated, if that was a single tensor."""
    gradients: dict[int, Mention]
    """For each node that is a complete gradient, by its serial number: whose gradient it is."""


@dataclass(frozen=True, eq=False)
class RuleScope(Scope):
    parent: PassScope
    origin: Mention
    """The node whose rule ran."""


def mention(node: Node) -> Mention:
    rule, op = rule_behind(node), node.op.name if node.op else "leaf"
    return Mention(ref(node), rule.origin.site if rule else node.site, node.name, op, bool(rule))


def rule_behind(node: Node) -> RuleScope | None:
    """The rule that recorded `node`, if one did."""
    scope = node.scope
    while scope is not None and not isinstance(scope, RuleScope):
        scope = scope.parent
    return scope


def noting_origins(order: Sequence[Node], arrived: Mapping[Node, Array]) -> Iterator[Node]:
    """The nodes of a pass, each handed over with its rule's scope open. The pass closes it."""
    began, roots = tick(), list(arrived)
    nth = 1 + max((rule.parent.order for rule in map(rule_behind, order) if rule), default=0)
    root = mention(roots[0]) if len(roots) == 1 else None
    name = "backward" if nth == 1 else f"backward, order {nth}"
    whole = PassScope(name, thread.mode.scope, nth, root, {})
    for node in order:
        origin, gradient = mention(node), getattr(arrived.get(node), "_tag", None)
        if isinstance(gradient, Node) and gradient.serial > began:
            whole.gradients[gradient.serial] = origin
        thread.mode.scope = RuleScope(f"rule of {origin.op}", whole, origin)
        yield node
