"""A graph and its backward pass as plain data: names, summaries, formulas and explanations.

`recording` runs the pass, `narration` puts it into words, `folding` chooses the cards of a picture,
and `story` joins them in the form that `data` defines.
"""

from clove.explain.step import Step

__all__ = ["Step"]
