"""Says in a few numbers what an array holds.

A large array is reduced where it lives, by its own backend, and only what is shown is fetched.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from clove.backends import Array, backend_of
from clove.explain.data import Slice, Summary, Table

_GRID = (3, 4)  # the most rows and columns of numbers on a card
_THUMBNAIL = (10, 12)
_TABLE = (12, 10)  # the most that the inspector shows as numbers alone
_WINDOW = (6, 4)  # the numbers beside a heat map
_HEAT = (64, 64)
_SENT_WHOLE = 64
# Below this, one copy to the host costs less than a dozen calls to an accelerator.
_FETCHED_WHOLE = 2**17


def number(value: Any, digits: int = 4) -> str:
    """A number as it is shown: `736`, `0.04348`, `2.688e43`, `NaN`, `-∞`."""
    if isinstance(value, int) and abs(value) < 10**7:
        return str(int(value))
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value + 0.0:.{digits}g}")


def is_array(value: Any) -> bool:
    """False for the Python numbers that can stand among an operation's operands."""
    return hasattr(value, "dtype")


def all_finite(array: Array) -> bool:
    xp = backend_of(array).xp
    return bool(xp.all(xp.isfinite(array)))


def summarise(array: Array) -> Summary:
    shape, size = tuple(array.shape), math.prod(array.shape)
    numbers = _Numbers(array)
    if not shape and math.isfinite(value := numbers.array.item()):
        return _plain_number(value, numbers.dtype)
    matrix = numbers.matrix()
    small = len(shape) <= 2 and all(n <= most for n, most in zip(matrix.shape, _GRID, strict=True))
    if size == 1 or (small and size):
        preview = numbers.table(matrix)
        text = preview["cells"][0] if size == 1 else _nested(preview, len(shape))
    else:
        preview, text = numbers.table(_sample(matrix, _THUMBNAIL)[0], digits=2), str(shape)
    nans, infinities = numbers.count_nonfinite()
    low, high = numbers.finite_range()
    return Summary(
        shape=list(shape),
        dtype=numbers.dtype,
        form="number" if size == 1 else "grid" if small and size else "heat",
        text=text,
        range=_between(low, high),
        flag="NaN" if nans else "∞" if infinities else "",
        preview=preview,
        whole=look_closely(array) if size <= _SENT_WHOLE and len(shape) <= 2 else None,
    )


def _plain_number(value: float, dtype: str) -> Summary:
    """A fast path. A slider redraws dozens of these at each move."""
    table = Table(rows=1, columns=1, cells=[text := number(value)])
    whole = Slice(
        index=[],
        extent=[1, 1],
        corner=[0, 0],
        numbers=table,
        heat=None,
        block=[1, 1],
        statistics=[],
    )
    return Summary(
        shape=[],
        dtype=dtype,
        form="number",
        text=text,
        range=_between(float(value), float(value)),
        flag="",
        preview=table,
        whole=whole,
    )


def look_closely(
    array: Array, index: Sequence[int] | None = None, corner: Sequence[int] | None = None
) -> Slice:
    """The slice at `index`, with its numbers from `corner` on.

    Both default to the first NaN or infinity, since that is what anyone would look for.
    """
    numbers = _Numbers(array)
    fault = numbers.first_nonfinite()
    index = list(fault[:-2] if index is None else index)
    leading = array.shape[:-2]
    if math.prod(array.shape) == 0:
        plane = numbers.matrix()[:0, :0]
    elif len(index) == len(leading) and all(
        0 <= i < n for i, n in zip(index, leading, strict=True)
    ):
        plane = _Numbers(numbers.array[(*index, ...)]).matrix()
    else:
        raise IndexError(f"An array of shape {tuple(array.shape)} has no slice {index}.")

    extent = list(plane.shape)
    whole = extent[0] <= _TABLE[0] and extent[1] <= _TABLE[1]
    rows, columns = extent if whole else map(min, extent, _WINDOW)
    top, left = corner or _Numbers(plane).first_nonfinite()
    top, left = max(0, min(top, extent[0] - rows)), max(0, min(left, extent[1] - columns))
    heat, block = (None, [1, 1]) if whole else _heat(plane)
    return Slice(
        index=index,
        extent=extent,
        corner=[top, left],
        numbers=numbers.table(plane[top : top + rows, left : left + columns]),
        heat=heat,
        block=block,
        statistics=numbers.statistics(),
    )


class Arrays:
    """The arrays that a picture refers to, each listed once."""

    def __init__(self) -> None:
        self.raw: list[Array] = []
        self.summaries: list[Summary] = []
        self._indices: dict[int, int] = {}
        self._gathered: dict[int, Summary] = {}

    def add(self, array: Array) -> int:
        if id(array) not in self._indices:
            self.summaries.append(summarise(array))
            self._indices[id(array)] = len(self.raw)
            self.raw.append(array)
        index = self._indices[id(array)]
        self._gathered[index] = self.summaries[index]
        return index

    @contextmanager
    def gathering(self) -> Iterator[dict[int, Summary]]:
        """Collects the summaries of just those arrays that are added in the block."""
        self._gathered = {}
        try:
            yield self._gathered
        finally:
            self._gathered = {}

    def add_if_held(self, array: Array) -> int | None:
        return self.add(array) if is_array(array) else None


class _Numbers:
    """An array, with the namespace that can compute on it."""

    def __init__(self, array: Array) -> None:
        self.size = math.prod(array.shape)
        self.dtype = str(array.dtype).rpartition(".")[2]
        self.array: Array = _fetch(array) if self.size <= _FETCHED_WHOLE else array
        self.xp = backend_of(self.array).xp

    def matrix(self) -> Array:
        """The last axis as columns, and all the others as rows."""
        *leading, columns = self.array.shape or (1,)
        return self.xp.reshape(self.array, (math.prod(leading), columns))

    def table(self, matrix: Array, digits: int = 4) -> Table:
        cells = [number(each, digits) for each in _fetch(matrix).ravel().tolist()]
        return Table(rows=matrix.shape[0], columns=matrix.shape[1], cells=cells)

    def count(self, mask: Array) -> int:
        return int(self.xp.count_nonzero(mask))

    def floats(self) -> Array:
        """The array in floats wide enough to sum."""
        xp = self.xp
        wide = self.array.dtype == xp.float64
        return self.array if wide else xp.astype(self.array, np.float64 if xp is np else xp.float32)

    def count_nonfinite(self) -> tuple[int, int]:
        x = self.floats()
        return self.count(self.xp.isnan(x)), self.count(self.xp.isinf(x))

    def first_nonfinite(self) -> list[int]:
        """Its position, or else the position of the first element."""
        xp = self.xp
        if self.size == 0:
            return [0] * self.array.ndim
        bad = xp.astype(~xp.isfinite(xp.reshape(self.floats(), (-1,))), xp.int8)
        return [int(i) for i in np.unravel_index(int(xp.argmax(bad)), self.array.shape)]

    def finite_range(self) -> tuple[float, float]:
        """The least and greatest finite elements. With none, the first exceeds the second."""
        if self.size == 0:
            return math.inf, -math.inf
        xp, x = self.xp, self.floats()
        finite = xp.isfinite(x)
        return float(xp.min(xp.where(finite, x, xp.inf))), float(
            xp.max(xp.where(finite, x, -xp.inf))
        )

    def statistics(self) -> list[tuple[str, str]]:
        xp, x = self.xp, self.floats()
        nans, infinities = self.count_nonfinite()
        faults = [(name, str(n)) for name, n in (("NaN", nans), ("∞", infinities)) if n]
        count = self.size - nans - infinities
        if count < 2:
            return faults
        low, high = self.finite_range()
        # Scaled to about 1 first, or the squares of tiny gradients would underflow to zero.
        scale = max(-low, high) or 1.0
        finite = xp.isfinite(x)
        with np.errstate(all="ignore"):
            mean = float(xp.sum(xp.where(finite, x / scale, 0.0))) / count
            variance = float(xp.sum(xp.where(finite, x / scale - mean, 0.0) ** 2)) / count
        figures = {"min": low, "max": high, "mean": mean * scale, "std": variance**0.5 * scale}
        zeros = f"{self.count(x == 0)} of {self.size}"
        return [*faults, *((name, number(v)) for name, v in figures.items()), ("zeros", zeros)]


def _fetch(array: Array) -> np.ndarray:
    return backend_of(array).to_numpy(array)


def _between(low: float, high: float) -> str:
    if low == high:
        return f"all {number(low)}"
    return f"{number(low, 2)}…{number(high, 2)}" if low < high else ""


def _nested(table: Table, axes: int) -> str:
    cells, width = table["cells"], table["columns"]
    rows = ", ".join(f"[{', '.join(cells[i : i + width])}]" for i in range(0, len(cells), width))
    return f"[{rows}]" if axes == 2 else rows


def _sample(matrix: Array, most: tuple[int, int]) -> tuple[Array, list[int]]:
    """The first element of each block, and the size of a block."""
    block = [max(1, math.ceil(n / limit)) for n, limit in zip(matrix.shape, most, strict=True)]
    return matrix[:: block[0], :: block[1]], block


def _heat(plane: Array) -> tuple[Table, list[int]]:
    """A sample of `plane`, in which a block that holds any NaN or infinity shows that instead."""
    numbers = _Numbers(plane)
    xp, x = numbers.xp, numbers.floats()
    sample, block = _sample(x, _HEAT)
    shown = np.array(_fetch(sample))
    if any(numbers.count_nonfinite()):
        for axis, size in enumerate(block):
            padded = np.minimum(np.arange(sample.shape[axis] * size), plane.shape[axis] - 1)
            x = xp.take(x, xp.asarray(padded), axis=axis)
        blocks = xp.reshape(x, (sample.shape[0], block[0], sample.shape[1], block[1]))
        for mask, mark in ((xp.isinf(blocks), np.inf), (xp.isnan(blocks), np.nan)):
            shown[_fetch(xp.any(mask, axis=(1, 3)))] = mark
    return numbers.table(shown, digits=2), block
