"""Writes out the chain rule for one contribution, with the array behind every symbol.

∂L/∂c  =  ∂L/∂d  ×  1 / c          an elementwise rule: upstream times local
∂L/∂W  =  Xᵀ @ ∂L/∂z               any other rule, as it was written
"""

from itertools import pairwise
from typing import Literal

from clove.backends import Array
from clove.core.backward import Turn
from clove.core.node import Junction, Node
from clove.core.shaping import broadcast_axes
from clove.explain.data import Term, Token
from clove.explain.expressions import TRANSPOSED, Pieces, Symbol, with_one_for, write
from clove.explain.formulas import UPSTREAM, Constant, Formulas
from clove.explain.names import Names, derivative, printable
from clove.explain.recording import Arrival, Recording
from clove.explain.summaries import Arrays

_MOST_ADDENDS = 3


def sign(text: str) -> Term:
    return Term(caption="", tokens=[Token(text=text, role="sign", array=None)])


class Equations:
    def __init__(self, recording: Recording, names: Names, arrays: Arrays) -> None:
        self._recording, self._names, self._arrays = recording, names, arrays
        self._formulas = Formulas()

    def derivative(self, node: Node) -> str:
        return derivative(self._names[self._recording.root], self._names[node], node.op is None)

    def opening(self) -> list[Term]:
        """Where the pass starts."""
        root, seed = self._recording.root, self._recording.seed
        return [self._gradient("starting gradient", self.derivative(root), seed)]

    def rule(self, turn: Turn, arrival: Arrival, shared: bool) -> list[Term]:
        """How `turn` made the contribution. If the receiver is `shared`, it is one of several."""
        receiver, unreduced = turn.node.parents[arrival.slot], turn.unreduced[arrival.slot]
        assert receiver is not None
        left = f"via {self._names[turn.node]}" if shared else self.derivative(receiver)
        right = self._right_side(turn, arrival.slot)
        if axes := broadcast_axes(receiver.shape, unreduced.shape):
            which = axes[0] if len(axes) == 1 else axes
            right = [sign("sum("), *right, sign(f", axis={which})")]
        sent = self._gradient(f"sent to {self._names[receiver]}", left, arrival.sent)
        return [sent, sign(" = "), *right]

    def running_sum(self, receiver: Node, arrivals: list[Arrival], complete: bool) -> list[Term]:
        """The contributions that `receiver` has had so far, added up."""
        addends = [
            self._gradient("", f"via {self._names[each.sender]}", each.sent)
            for each in arrivals[-_MOST_ADDENDS:]
        ]
        if len(arrivals) > _MOST_ADDENDS:
            earlier = self._gradient("", f"{len(arrivals) - 1} earlier", arrivals[-2].total)
            addends = [earlier, addends[-1]]
        caption = "total" if complete else "so far"
        total = self._gradient(caption, self.derivative(receiver), arrivals[-1].total)
        joined = [term for addend in addends for term in (sign(" + "), addend)][1:]
        return [total, sign(" = "), *joined]

    def in_bulk(
        self, sender: str, receiver: Node, sent: Array, total: Array, complete: bool
    ) -> list[list[Term]]:
        """What a whole group sent to `receiver`, and the total, if others have sent to it too."""
        whole, caption = self.derivative(receiver), f"sent to {self._names[receiver]}"
        if sent is total and complete:
            return [[self._gradient(caption, whole, sent)]]
        so_far = self._gradient("total" if complete else "so far", whole, total)
        return [[self._gradient(caption, f"via {sender}", sent), sign("   "), so_far]]

    def _right_side(self, turn: Turn, slot: int) -> list[Term]:
        node, formula = turn.node, self._formulas.of(turn, slot)
        assert node.op is not None
        if formula is None:
            inside: Pieces = ["…"] if isinstance(node, Junction) else [UPSTREAM]
            return [self._term("", [f"{printable(node.op.name)}.backward(", *inside, ")"], turn)]
        if not node.op.pointwise:
            return [self._term(f"rule of {printable(node.op.name)}", write(formula), turn)]
        local = write(with_one_for(UPSTREAM, formula), as_factor=True)
        return [
            self._term("upstream", [UPSTREAM], turn),
            sign(" × "),
            self._term("local", local, turn),
        ]

    def _term(self, caption: str, pieces: Pieces, turn: Turn) -> Term:
        tokens: list[Token] = []
        for previous, piece in pairwise(["", *pieces]):
            if isinstance(piece, Symbol):
                tokens.append(self._token(piece, turn))
            elif piece == TRANSPOSED and isinstance(previous, Symbol):
                # Showing the transpose itself lets the reader see that the shapes now fit.
                tokens[-1] = self._token(previous, turn, transposed=True)
            elif tokens and tokens[-1]["role"] == "sign":
                tokens[-1]["text"] += piece
            else:
                tokens.append(Token(text=piece, role="sign", array=None))
        return Term(caption=caption, tokens=tokens)

    def _token(self, symbol: Symbol, turn: Turn, transposed: bool = False) -> Token:
        node, slot = turn.node, symbol.key
        if symbol == UPSTREAM:
            text, array = self.derivative(node), turn.upstream
        elif isinstance(slot, Constant):
            text, array = "const", slot.array
        elif slot == len(node.parents):
            text, array = self._names[node], turn.saved[slot]
        else:
            text, array = self._names.operand(node, slot), turn.saved[slot]
        if transposed:
            text, array = (f"({text})" if symbol.compound else text) + TRANSPOSED, array.mT
        role: Literal["gradient", "value"] = "gradient" if symbol == UPSTREAM else "value"
        return Token(text=text, role=role, array=self._arrays.add(array))

    def _gradient(self, caption: str, text: str, array: Array) -> Term:
        token = Token(text=text, role="gradient", array=self._arrays.add(array))
        return Term(caption=caption, tokens=[token])
