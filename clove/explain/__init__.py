"""A graph and its backward pass as plain data: names, summaries, formulas and explanations.

`recording` runs the pass, `narration` tells it, and `data` is the form in which pictures read it.
"""

from clove.explain.step import Step

__all__ = ["Step"]
