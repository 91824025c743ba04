"""The notebook widgets: thin Python classes here, and their front end in `js/` and `css/`."""

from clove.widgets.stepper import Stepper, step_backward

__all__ = ["Stepper", "step_backward"]
