"""Puts together the story that one picture tells: its cards, and a step for each card's turn.

A closed group takes all its operations' steps at once, and sends one sum along each of its edges.
"""

from collections import defaultdict
from functools import reduce
from itertools import groupby
from operator import add

import numpy as np

from clove.backends import Array
from clove.core.node import Node
from clove.explain import diagram
from clove.explain.data import Card, Index, Send, StepData, Story
from clove.explain.folding import Cut, Folding
from clove.explain.listings import Sources, index_of
from clove.explain.narration import Narrator, quoted
from clove.explain.recording import saved_in

_MOST_EXPLAINED = 12  # contributions in one step

_Crossing = tuple[Node, list[int]]
"""The newest node that an edge brings gradients to, and which of its arrivals they are."""


class Stories:
    """The pictures of one narrated pass."""

    def __init__(self, narrator: Narrator, fold: bool | None = None) -> None:
        self._narrator, self._recording = narrator, narrator.recording
        self.folding = Folding(narrator.order, fold)
        # Kept, so that opening and closing a group again and again makes no new arrays.
        self._values: dict[Node, Array] = {}
        self._sums: dict[tuple[Node, int, int], Array] = {}

    def first(self) -> Story:
        return self.tell(self.folding.cut(self.folding.at_first()))

    def tell(self, cut: Cut) -> Story:
        narrator, recording, sources = self._narrator, self._recording, Sources()
        self._values |= recording.values([f for f, _ in cut.items if f not in self._values])
        with narrator.arrays.gathering() as arrays:
            return Story(
                mode="backward",
                cards=[self._card(cut, number, sources) for number in range(len(cut.items))],
                edges=cut.edges,
                steps=self._steps(cut),
                arrays=arrays,
                sources=sources.listed,
                opened=cut.opened,
                folded=self.folding.folds,
                nodes=len(narrator.order),
                root=cut.card_of[recording.root],
                seed=narrator.arrays.add(recording.seed),
                opening=narrator.equations.opening(),
                introduction=narrator.introduction(),
                conclusion=narrator.conclusion(),
            )

    def index(self) -> Index:
        narrator = self._narrator
        return index_of(narrator.order, narrator.names, self._recording.turn_of)

    def _card(self, cut: Cut, number: int, sources: Sources) -> Card:
        narrator, recording, (node, group) = self._narrator, self._recording, cut.items[number]
        position = recording.positions.get(node)
        saved = saved_in(recording.turns[position - 1]) if position else []
        card = diagram.card(
            cut,
            number,
            narrator.names,
            narrator.arrays,
            self._values[node],
            recording.gradient(node, len(recording.turns)),
            saved or node.saved_values(),
        )
        card["node"], card["span"] = narrator.cards[node], sources.span(node)
        card["restored"] = None if group else recording.restored_at.get(node)
        return card

    def _steps(self, cut: Cut) -> list[StepData]:
        narrator, recording = self._narrator, self._recording
        crossings, steps, last = self._crossings(cut), [], 0
        for card, turns in groupby(recording.turns, lambda turn: cut.card_of[turn.node]):
            first, last = last + 1, last + len(list(turns))
            group = cut.items[card].group
            mine = [
                (edge, receiver, counts)
                for edge, (receiver, counts) in crossings[card].items()
                if first <= recording.arrivals[receiver][counts[-1] - 1].position <= last
            ]
            # Operands in their written order, and the uses of one operand together.
            rank = {r: i for i, r in enumerate(dict.fromkeys(r for _, r, _ in sorted(mine)))}
            mine.sort(key=lambda each: (rank[each[1]], each[0]))
            sends = [self._send(cut, *each) for each in mine]
            notes = [narrator.notes(last)]
            if group:
                taken = f"steps {first:,} to {last:,}" if last > first else f"step {last:,}"
                notes = [
                    f"{quoted(group.name)} is folded, and took {taken}. Open it to see inside."
                ]
            if self.folding.folds and len(sends) > _MOST_EXPLAINED:
                notes.append(
                    f"These are the first {_MOST_EXPLAINED} of {len(sends)} contributions."
                )
                for send in sends[_MOST_EXPLAINED:]:
                    send["equations"] = []
            error = narrator.failure() if recording.failed(last) else ""
            notes = [] if error else notes
            steps.append(StepData(card=card, position=last, sends=sends, notes=notes, error=error))
        return steps

    def _crossings(self, cut: Cut) -> dict[int, dict[int, _Crossing]]:
        """What crosses each edge, by the card that sends it and then by the edge."""
        found: dict[int, dict[int, _Crossing]] = defaultdict(dict)
        receivers = {parent for user, slot in cut.edge_of if (parent := user.parents[slot])}
        for receiver in sorted(receivers, key=lambda node: -node.serial):
            for count, arrival in enumerate(self._recording.arrivals[receiver], start=1):
                if (edge := cut.edge_of.get((arrival.sender, arrival.slot))) is not None:
                    newest, counts = found[cut.edges[edge]["user"]].setdefault(edge, (receiver, []))
                    if newest is receiver:
                        counts.append(count)
        return found

    def _send(self, cut: Cut, edge: int, receiver: Node, counts: list[int]) -> Send:
        narrator, ends = self._narrator, cut.edges[edge]
        operand, user = cut.items[ends["operand"]], cut.items[ends["user"]]
        if user.group is None and len(counts) == 1:
            send = narrator.send(receiver, counts[0], edge)
        else:
            arrivals = self._recording.arrivals[receiver][counts[0] - 1 : counts[-1]]
            key = (receiver, counts[0], counts[-1])
            if counts[0] > 1 and key not in self._sums:
                with np.errstate(all="ignore"):
                    self._sums[key] = reduce(add, (arrival.sent for arrival in arrivals))
            sender = user.group.name if user.group else narrator.names[user.face]
            total = arrivals[-1].total
            sent = total if counts[0] == 1 else self._sums[key]
            complete = counts[-1] == len(self._recording.arrivals[receiver])
            uses = f"The sum over {len(counts):,} uses of {quoted(narrator.names[receiver])}."
            send = Send(
                edge=edge,
                sent=narrator.arrays.add(sent),
                total=narrator.arrays.add(total),
                equations=narrator.equations.in_bulk(sender, receiver, sent, total, complete),
                note=uses if len(counts) > 1 else "",
            )
        if operand.group:
            where = f"{quoted(narrator.names[receiver])} is in {quoted(operand.group.name)}."
            send["note"] = f"{send['note']} {where}".strip()
        if receiver is not operand.face:
            send["total"] = None
        return send
