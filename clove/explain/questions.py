"""Turns a recorded pass into questions: each node's gradient, and the usual wrong answers.

A wrong answer is worked out by making the slip on purpose, so that a page can recognise it.
"""

from collections.abc import Iterator
from math import isfinite, prod
from typing import TypedDict

import numpy as np

from clove.core.node import Junction, Node
from clove.explain.narration import Narrator, quoted
from clove.explain.origins import Link, flat, links_of
from clove.explain.recording import saved_in

MOST_TYPED = 12
_MOST_GIVEN = 64


class Guess(TypedDict):
    """An answer that someone might give, and what to tell them."""

    verdict: str  # "right", or the name of a slip
    shape: list[int]
    numbers: list[float | str]  # NaN and infinity as JavaScript spells them: JSON has neither
    reply: str


class Question(TypedDict):
    node: int
    after: list[int]  # the nodes whose gradients feed this one, and so must come first
    asks: str  # "gradient" or "shape"
    guesses: list[Guess]  # the right one first
    note: str


def questions(narrator: Narrator) -> list[Question]:
    """One for each node that a gradient reaches, but for the root, whose gradient is given."""
    recording, found = narrator.recording, []
    for node in reversed(narrator.order):
        arrivals = recording.arrivals[node]
        if isinstance(node, Junction) or not arrivals:
            continue
        links = [k for a in arrivals for k in links_of(recording.turns[a.position - 1], a.slot)]
        typed = _can_be_worked_out(node, links)
        hooked = f"{quoted(narrator.names[node])} has a hook: give the gradient after it."
        with np.errstate(all="ignore"):
            guesses = [*(_of_gradient if typed else _of_shape)(narrator, node, links)]
        found.append(
            Question(
                node=narrator.cards[node],
                after=[*dict.fromkeys(narrator.cards[link.sender] for link in links)],
                asks="gradient" if typed else "shape",
                guesses=guesses,
                note=hooked if node.hooks and typed else "",
            )
        )
    return found


def _can_be_worked_out(node: Node, links: list[Link]) -> bool:
    """Whether the answer is short, and the page can show what it comes from as numbers.

    If not, the question is the gradient's shape.
    """
    given = [link.upstream for link in links]
    given += [array for link in links for *_, array in saved_in(link.turn)]
    legible = all(each.ndim <= 2 and prod(each.shape) <= _MOST_GIVEN for each in given)
    return prod(node.shape) == 1 or (0 < prod(node.shape) <= MOST_TYPED and legible)


def _guess(verdict: str, shape: tuple[int, ...], numbers: np.ndarray, reply: str = "") -> Guess:
    spelt = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
    listed = [each if isfinite(each) else spelt[str(each)] for each in numbers.ravel().tolist()]
    return Guess(verdict=verdict, shape=list(shape), numbers=listed, reply=reply)


def _of_shape(narrator: Narrator, node: Node, links: list[Link]) -> Iterator[Guess]:
    yield _guess("right", (len(node.shape),), np.array(node.shape))
    for link in links:
        shape, user = link.upstream.shape, quoted(narrator.names[link.sender])
        reply = f"That is the shape of {user}. A gradient has the shape of its own tensor."
        yield _guess("upstream-only", (len(shape),), np.array(shape), reply)


def _of_gradient(narrator: Narrator, node: Node, links: list[Link]) -> Iterator[Guess]:
    recording, shape, name = narrator.recording, node.shape, quoted(narrator.names[node])
    right, arrivals = flat(recording.gradient(node, len(recording.turns))), recording.arrivals[node]
    yield _guess("right", shape, right)

    if len(arrivals) > 1:
        parts = np.array([flat(arrival.sent) for arrival in arrivals])
        every = "both" if len(parts) == 2 else f"all {len(parts)}"
        add_up = f"Add up the contributions from {every} uses of {name}."
        for arrival, part in zip(arrivals, parts, strict=True):
            via = f"what comes via {quoted(narrator.names[arrival.sender])}"
            yield _guess("no-accumulation", shape, part, f"That is only {via}. {add_up}")
            if len(parts) > 2:
                rest = parts.sum(axis=0) - part
                yield _guess("no-accumulation", shape, rest, f"That leaves out {via}. {add_up}")
        yield _guess("multiplied", shape, parts.prod(axis=0), f"That is a product. {add_up}")

    slopes = [each for each in map(_local, links) if each is not None]
    chain = "That is the local derivative alone. Multiply it by the upstream gradient."
    for slope in [np.sum(slopes, axis=0), *slopes] if len(slopes) > 1 else slopes:
        yield _guess("no-upstream", shape, slope, chain)

    for link in links:
        wide = link.turn.unreduced[link.slot]
        if prod(shape) < prod(wide.shape) <= MOST_TYPED:
            reply = f"{name} was broadcast, so sum the gradients of its copies, to shape {shape}."
            yield _guess("no-reduction", wide.shape, flat(wide), reply)
        if link.upstream.shape == shape:
            user = quoted(narrator.names[link.sender])
            reply = f"That is the gradient of {user}. Multiply it by the local derivative."
            yield _guess("upstream-only", shape, flat(link.upstream), reply)

    yield _guess("sign", shape, -right, "The size is right, but the sign is not.")
    if len(shape) == 2:
        reply = f"That is the transpose. A gradient is laid out as {name} is."
        yield _guess("transposed", shape[::-1], right.reshape(shape).T, reply)
    if (value := recording.values([node])[node]) is not None:
        yield _guess("value", shape, flat(value), f"That is the value of {name}, not its gradient.")


def _local(link: Link) -> np.ndarray | None:
    """What would be sent if the upstream gradient were all ones. A custom rule is not run again."""
    if not link.is_custom:
        return link.pull(np.ones(prod(link.upstream.shape)))
    if prod(link.upstream.shape) == 1 and not isinstance(link.turn.node, Junction):
        return flat(link.turn.contributions[link.slot]) / flat(link.upstream)
    return None
