"""Pictures of graphs: DOT for `make_dot`, and the layout and still picture for the stepper."""

from clove.draw.dot import make_dot

__all__ = ["make_dot"]
