"""What the backward and forward steppers have in common: a position in a pass, and ways to move."""

import operator
from typing import Any, Generic, TypeVar

import traitlets

from clove.widgets.export import Exportable
from clove.widgets.viewer import Viewer

StepT = TypeVar("StepT")


class OutOfRange(IndexError, traitlets.TraitError):
    """A `TraitError` too, since only that makes traitlets undo a change that a page has sent."""


class Steppable(Exportable, Viewer, Generic[StepT]):
    """A view of a pass of `_length` steps, each of which `_step_at` describes."""

    _length: int
    position = traitlets.Int(0).tag(sync=True)
    """How many steps are done, from 0 to `len(self)`."""

    def _step_at(self, position: int) -> StepT:
        raise NotImplementedError

    def __len__(self) -> int:
        return self._length

    def __bool__(self) -> bool:
        return True  # even with no steps: ipywidgets tests a widget's truth to see if there is one

    @traitlets.validate("position")
    def _check_position(self, proposal: Any) -> int:
        if not 0 <= proposal.value <= len(self):
            raise OutOfRange(
                f"There is no position {proposal.value}: choose one from 0 (before the first step) "
                f"to {len(self)} (after the last)."
            )
        return proposal.value

    def seek(self, k: int) -> StepT | None:
        """Go to just after step `k`, and return that step; at 0, the start, None."""
        self.position = operator.index(k)
        return self._step_at(self.position) if self.position else None

    def step(self) -> StepT | None:
        """Take the next step, and return it. At the end, stay there."""
        return self.seek(min(self.position + 1, len(self)))

    def back(self) -> StepT | None:
        """Undo one step, and return the one before it. At the start, stay there."""
        return self.seek(max(self.position - 1, 0))
