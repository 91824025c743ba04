"""Comparisons and other operations that carry no gradient, and `where`, which chooses by them."""

from __future__ import annotations

from clove.core.kinds import elementwise

equal = elementwise("equal", symbol="==")
not_equal = elementwise("not_equal", symbol="!=")
less = elementwise("less", symbol="<")
less_equal = elementwise("less_equal", symbol="<=")
greater = elementwise("greater", symbol=">")
greater_equal = elementwise("greater_equal", symbol=">=")

bitwise_and = elementwise("bitwise_and", symbol="&")
bitwise_or = elementwise("bitwise_or", symbol="|")
bitwise_xor = elementwise("bitwise_xor", symbol="^")
bitwise_invert = elementwise("bitwise_invert", symbol="~")
logical_and = elementwise("logical_and")
logical_or = elementwise("logical_or")
logical_xor = elementwise("logical_xor")
logical_not = elementwise("logical_not")

isfinite = elementwise("isfinite")
isinf = elementwise("isinf")
isnan = elementwise("isnan")
isclose = elementwise("isclose")
signbit = elementwise("signbit")

where: elementwise = elementwise(
    "where",
    None,
    lambda g, condition: where(condition, g, 0),
    lambda g, condition: where(condition, 0, g),
    operands="condition x y",
)
