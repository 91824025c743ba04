"""`step_backward`: a backward pass to walk through, in a notebook or from Python."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import traitlets

from clove.core.node import Junction, Node
from clove.core.tape import seed_for, tape_node
from clove.core.tensor import Tensor, node_of, wrap
from clove.explain.narration import Narrator
from clove.explain.recording import Recording
from clove.explain.step import Step
from clove.explain.summaries import look_closely
from clove.widgets.viewer import Viewer

Until: TypeAlias = str | Tensor | Callable[[Step], Any] | None


def step_backward(t: Tensor, gradient: Any = None) -> "Stepper":
    """Walk through the backward pass from `t`, one operation at a time.

    `gradient` is the upstream gradient to start from, as in `t.backward(gradient)`. Neither `.grad`
    nor the graph changes, unless you call `.apply()` on the result.
    """
    tape_node(t)  # refuses anything that has no graph, before a seed is made for it
    return Stepper(Recording(t, seed_for(t, gradient)))


class Stepper(Viewer):
    """A recorded backward pass, and a position in it. Get one from `step_backward`."""

    position = traitlets.Int(0).tag(sync=True)
    """How many steps are done, from 0 to `len(self)`."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._narrator = narrator = Narrator(recording)
        super().__init__(
            narrator.story,
            {"slice": lambda array, **where: look_closely(narrator.arrays.raw[array], **where)},
        )

    def __len__(self) -> int:
        return len(self._recording.turns)

    def __bool__(self) -> bool:
        return True  # even with no steps: ipywidgets tests a widget's truth to see if there is one

    def __repr__(self) -> str:
        root = self._narrator.names[self._recording.root]
        return f"<backward pass from {root}: step {self.position} of {len(self)}>"

    @traitlets.validate("position")
    def _check_position(self, proposal: Any) -> int:
        if not 0 <= proposal.value <= len(self):
            raise IndexError(
                f"There is no position {proposal.value}: choose one from 0 (before the first step) "
                f"to {len(self)} (after the last)."
            )
        return proposal.value

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Any) -> int | None:
        count = len(self._narrator.order)
        if proposal.value is not None and not 0 <= proposal.value < count:
            raise IndexError(
                f"There is no card {proposal.value}: choose 0 to {count - 1}, or None."
            )
        return proposal.value

    def seek(self, k: int) -> Step | None:
        """Go to just after step `k`, and return that step; at 0, the start, None."""
        self.position = operator.index(k)
        return Step(self._narrator, self.position) if self.position else None

    def step(self) -> Step | None:
        """Take the next step, and return it. At the end, stay there."""
        return self.seek(min(self.position + 1, len(self)))

    def back(self) -> Step | None:
        """Undo one step, and return the one before it. At the start, stay there."""
        return self.seek(max(self.position - 1, 0))

    def run(self, until: Until = None) -> Step | None:
        """Step until `until` is met, or else to the end, and return the last step taken.

        `until` may be:
        - `"nonfinite"`: the step at which a gradient holds NaN or infinity;
        - a tensor or a name: its own step or, for a leaf, the step that completes its gradient;
        - a function of a `Step`: the step for which it is true.
        """
        met = self._condition(until)
        ahead = range(self.position + 1, len(self) + 1)
        return self.seek(next((k for k in ahead if met(Step(self._narrator, k))), len(self)))

    def grad(self, tensor_or_name: Tensor | str) -> Tensor | None:
        """What has reached a tensor so far, or None. A name that was reused means its last use."""
        node = self._find(tensor_or_name)[-1]
        if isinstance(node, Junction):
            raise ValueError(
                f"{tensor_or_name!r} is an operation with several outputs. Ask for one of them."
            )
        gradient = self._recording.gradient(node, self.position)
        return None if gradient is None else wrap(gradient)

    def apply(self) -> None:
        """Add the whole pass's gradients to `.grad`, as `backward()` would. It counts only once."""
        self._recording.apply()

    def _condition(self, until: Until) -> Callable[[Step], Any]:
        if until is None:
            return lambda step: False
        if isinstance(until, str) and until == "nonfinite":
            return lambda step: step.nonfinite
        if isinstance(until, str | Tensor):
            stops = set(map(self._recording.turn_of, self._find(until)))
            return lambda step: step.position in stops
        if callable(until):
            return until
        raise TypeError(
            f'`until` must be "nonfinite", a tensor, a name or a function of a step, not '
            f"{type(until).__name__}. To go to a step by its number, use `seek`."
        )

    def _find(self, tensor_or_name: Tensor | str) -> list[Node]:
        if isinstance(tensor_or_name, str):
            return self._narrator.names.find(tensor_or_name)
        if not isinstance(tensor_or_name, Tensor):
            raise TypeError(f"Expected a tensor or a name, not {type(tensor_or_name).__name__}.")
        node = node_of(tensor_or_name)
        if node is None or node not in self._narrator.cards:
            raise ValueError(
                "This tensor is not in the graph that is being stepped through: the output was not "
                "computed from it, or it does not require a gradient."
            )
        return [node]
