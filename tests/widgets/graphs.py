"""The small expression of the first lesson."""

import clove


def expression():
    a = clove.array(2.0, requires_grad=True)
    b = clove.array(3.0, requires_grad=True)
    c = a * b
    d = c.log()
    L = d * a
    return L
