"""What every Clove widget has in common: a scene to send, questions to answer, and a still picture.

The page gets the whole scene at once and steps through it by itself, so it stays quick while the
kernel is busy. Only the numbers of large arrays are fetched on demand.
"""

import base64
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets
from comm import DummyComm
from IPython.display import display

from clove.draw.engine import DrawingError
from clove.draw.layout import lay_out
from clove.draw.still import still_picture
from clove.explain.data import Story
from clove.explain.diagram import TooLarge
from clove.widgets import bundle


class Viewer(anywidget.AnyWidget):
    _esm = bundle.script("widget.js")
    _css = bundle.stylesheet()
    _scene = traitlets.Dict().tag(sync=True)

    selected = traitlets.Int(None, allow_none=True).tag(sync=True)
    """The number of the card that the inspector shows, counting from the oldest node."""
    show_values = traitlets.Bool(True).tag(sync=True)
    show_saved = traitlets.Bool(True).tag(sync=True)
    show_grads = traitlets.Bool(True).tag(sync=True)

    def __init__(self, tell: Callable[[], Story], answers: dict[str, Callable[..., Any]]) -> None:
        """
        `tell`: gives the story to show. It is not called until there is a page to show it on.
        `answers`: for each question that the page may ask, the function that answers it.
        """
        super().__init__()
        self._tell, self._answers = tell, answers
        self.on_msg(self._answer)
        # A box shows its children without asking them, so the scene must be ready beforehand.
        if self._has_page():
            self._draw()

    def _has_page(self) -> bool:
        return self.comm is not None and not isinstance(self.comm, DummyComm)

    def _draw(self) -> None:
        if self._scene:
            return
        try:
            story = self._tell()
            self._scene = {"story": story, "layout": lay_out(story)}
        except (TooLarge, DrawingError) as error:
            self._scene = {
                "notice": f"{error} Stepping from Python still works: `print(s.step())`."
            }

    def _answer(self, _widget: Any, message: dict[str, Any], _buffers: Any) -> None:
        try:
            reply = {"answer": self._answers[message["question"]](**message["details"])}
        except Exception as error:  # a comm's exceptions reach no cell, so the page shows them
            reply = {"error": f"{type(error).__name__}: {error}"}
        self.send({"id": message.get("id"), **reply})

    def _repr_mimebundle_(self, **options: Any) -> Any:
        self._draw()
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return {**data, "text/plain": repr(self)}, metadata

    def _ipython_display_(self) -> None:
        """Show the widget, and then a still picture that the live widget's CSS hides.

        They must be two outputs: with no kernel, JupyterLab ignores all else in a widget's output.
        """
        show: Callable[..., Any] = display
        if not self._has_page():
            show({"text/plain": repr(self)}, raw=True)
            return
        show(self._repr_mimebundle_()[0], raw=True)
        if "story" in self._scene:
            show(_still_output(**self._scene), raw=True)


def _still_output(story: Story, layout: Any) -> dict[str, str]:
    picture = still_picture(story, layout)
    # An image inside HTML is the one form that JupyterLab shows in a notebook it does not trust.
    source = "data:image/svg+xml;base64," + base64.b64encode(picture.encode()).decode()
    style = f"max-width: 100%; min-width: {layout['width'] * 0.75:.0f}px"
    image = f'<img alt="The graph after the backward pass" style="{style}" src="{source}">'
    return {
        "text/html": f'<div class="clove-still" style="overflow-x: auto">{image}</div>',
        "image/svg+xml": picture,
        "text/plain": "<the graph after the backward pass>",
    }
