"""Tells a recorded pass as a story: what each step sends, frees and waits for, and why."""

import linecache
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from clove.core.backward import Turn
from clove.core.levels import OUTPUT
from clove.core.node import Node
from clove.core.shaping import broadcast_axes
from clove.explain import diagram
from clove.explain.data import Send, Source, Span, StepData, Story
from clove.explain.equations import Equations
from clove.explain.names import Names, printable
from clove.explain.recording import Arrival, Recording, saved_in
from clove.explain.summaries import Arrays

_CONTEXT = 4  # lines of source on either side of an expression
_LONGEST_LINE = 240


class Narrator:
    """Describes `recording` in plain data. A step is worked out only when it is asked for."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.order = recording.graph.order
        self.names, self.arrays = Names(self.order), Arrays()
        self._equations = Equations(recording, self.names, self.arrays)

    def story(self) -> Story:
        """The whole graph and all its steps. Raises `TooLarge` rather than take long."""
        diagram.check_size(self.order)
        recording, last = self.recording, len(self.recording.turns)
        values, sources = recording.values(), _Sources()
        saved = {turn.node: saved_in(turn) for turn in recording.turns}
        cards = []
        for node in self.order:
            gradient = recording.gradient(node, last)
            held = saved.get(node) or node.saved_values()
            card = diagram.card(node, self.names, self.arrays, values[node], gradient, held)
            card["restored"], card["span"] = recording.restored_at.get(node), sources.span(node)
            cards.append(card)
        return Story(
            cards=cards,
            edges=diagram.edges(self.order),
            steps=[self.step(position) for position in range(1, last + 1)],
            arrays=self.arrays.summaries,
            sources=sources.listed,
            root=self.cards[recording.root],
            seed=self.arrays.add(recording.seed),
            opening=self._equations.opening(),
            introduction=self.introduction(),
            conclusion=self._conclusion(),
        )

    def step(self, position: int) -> StepData:
        """The step that leads to `position`."""
        recording = self.recording
        turn = recording.turns[position - 1]
        card = self.cards[turn.node]
        if recording.failed(position):
            return StepData(card=card, sends=[], notes=[], error=self._failure(turn.node))
        sends = [
            self._send(turn, receiver, count)
            for receiver in dict.fromkeys(filter(None, turn.node.parents))
            for count, arrival in enumerate(recording.arrivals[receiver], start=1)
            if arrival.position == position
        ]
        return StepData(card=card, sends=sends, notes=self._notes(turn, position), error="")

    def introduction(self) -> str:
        root = self._code(self.recording.root)
        if not self.recording.turns:
            return f"{root} is a leaf, so there is nothing to step through."
        return (
            f"The pass starts at {root}, and works back. Each step takes one operation whose own "
            "gradient is complete, and sends each of its operands a share."
        )

    def _conclusion(self) -> str:
        leaves = [node for node in self.order if node.op is None and self.recording.arrivals[node]]
        reached = f" The gradient has reached {self._listed(leaves)}." if leaves else ""
        return f"That was the last step.{reached}"

    def _failure(self, node: Node) -> str:
        error = self.recording.error
        return printable(
            f"The pass stopped at {self.names[node]}, with {type(error).__name__}: {error}", 600
        )

    def _send(self, turn: Turn, receiver: Node, count: int) -> Send:
        """The `count`th contribution that `receiver` gets."""
        arrivals = self.recording.arrivals[receiver][:count]
        arrival, uses = arrivals[-1], self._uses[receiver]
        awaited = self._awaited(receiver, arrival)
        equations = [self._equations.rule(turn, arrival, shared=len(uses) > 1)]
        if count > 1:
            equations.append(self._equations.running_sum(receiver, arrivals, not awaited))

        name, notes = self._code(receiver), []
        wide = tuple(turn.unreduced[arrival.slot].shape)
        if axes := broadcast_axes(receiver.shape, wide):
            which = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
            notes.append(
                f"{name} was broadcast from {receiver.shape} to {wide}, so the gradients of its "
                f"copies are summed over {which}."
            )
        if awaited == [turn.node]:
            notes.append(f"{name} is used again in this same operation.")
        elif awaited:
            others = self._listed([user for user in awaited if user is not turn.node])
            notes.append(f"{name} is also used by {others}, so it has to wait for more.")
        elif len(uses) > 1:
            every = "Both" if len(uses) == 2 else f"All {len(uses)}"
            notes.append(f"{every} uses of {name} have reported: its gradient is complete.")
        return Send(
            edge=self._edges[turn.node, arrival.slot],
            sent=self.arrays.add(arrival.sent),
            total=self.arrays.add(arrival.total),
            equations=equations,
            note=" ".join(notes),
        )

    def _awaited(self, receiver: Node, arrival: Arrival) -> list[Node]:
        """The users that have yet to report. The pass goes from the newest node to the oldest."""
        now = (arrival.sender.serial, -arrival.slot)
        later = (user for user, slot in self._uses[receiver] if (user.serial, -slot) < now)
        return list(dict.fromkeys(later))

    def _notes(self, turn: Turn, position: int) -> list[str]:
        notes, node = [], turn.node
        if turn.recomputed:
            again = self._listed(turn.recomputed)
            notes.append(f"A checkpoint had dropped the saved values, so {again} ran again first.")
        if node.hooks:
            notes.append(f"The gradient of {self._code(node)} went through its hook first.")
        if saved := diagram.name_saved(node, saved_in(turn), self.names):
            them = _prose([_quoted(name) for name in saved])
            notes.append(f"The saved {them} {'is' if len(saved) == 1 else 'are'} now freed.")
        if position < len(self.recording.turns):
            notes.append(self._why_next(self.recording.turns[position].node))
        return [" ".join(notes)]

    def _why_next(self, node: Node) -> str:
        users = list(dict.fromkeys(user for user, _ in self._uses[node]))
        if all(user.op is OUTPUT for user in users):
            return f"Next is {self._code(node)}: the gradients of all its outputs are complete."
        who = "its only user, {}, has" if len(users) == 1 else "all its users, {}, have"
        return f"Next is {self._code(node)}: {who.format(self._listed(users))} reported."

    def _code(self, node: Node) -> str:
        return _quoted(self.names[node])

    def _listed(self, nodes: Sequence[Node]) -> str:
        if len(nodes) <= 5:
            return _prose([self._code(node) for node in nodes])
        return _prose([*map(self._code, nodes[:3]), f"{len(nodes) - 3:,} more"])

    @cached_property
    def cards(self) -> dict[Node, int]:
        """The number of each node's card."""
        return {node: index for index, node in enumerate(self.order)}

    @cached_property
    def _edges(self) -> dict[tuple[Node, int], int]:
        return diagram.number_edges(self.order)

    @cached_property
    def _uses(self) -> dict[Node | None, list[tuple[Node, int]]]:
        uses = defaultdict(list)
        for user, slot in self._edges:
            uses[user.parents[slot]].append((user, slot))
        return uses


class _Sources:
    """Gathers the lines around each node's expression."""

    def __init__(self) -> None:
        self.listed: list[Source] = []
        self._indices: dict[str, int] = {}

    def span(self, node: Node) -> Span | None:
        source = node.source
        lines = linecache.getlines(source.file)
        if not source.text or source.line > len(lines):
            return None
        whole_line = (source.line, 0, source.line, len(lines[source.line - 1].rstrip()))
        first, start, last, end = source.span or whole_line
        last = min(last, first + 2 * _CONTEXT)
        if source.file not in self._indices:
            self._indices[source.file] = len(self.listed)
            self.listed.append(Source(label=source.label, lines={}))
        index = self._indices[source.file]
        for number in range(max(1, first - _CONTEXT), min(len(lines), last + _CONTEXT) + 1):
            text = lines[number - 1].rstrip()
            shown = text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"
            self.listed[index]["lines"][str(number)] = shown
        return Span(source=index, start=[first, start], end=[last, end])


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "ˋ") + "`"


def _prose(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
