"""Draws a finished backward pass as one SVG picture, for a notebook that is read with no kernel."""

import re
from collections.abc import Iterator
from html import escape

from clove.draw import cards
from clove.draw.cards import GRID_LINE, HEADING, PADDING
from clove.draw.layout import Box, Layout
from clove.explain.data import Card, Story, Summary, title

MARGIN = 14
VALUE, GRADIENT, SAVED = "#0f5bc0", "#b93f05", "#0a6652"
INK, MUTED, OUTLINE = "#1b2230", "#596377", "#c3cad8"
LEAF_BAND, OPERATION_BAND = "#e4eefd", "#eef1f6"
_ORDER_BANDS = ("#ecdffb", "#dff2cf", "#fbf0bd")  # first, second and higher derivatives
_PAPER = "#f7f8fb"


def still_picture(story: Story, layout: Layout) -> str:
    width, height = layout["width"] + 2 * MARGIN, layout["height"] + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="clove-still" width="{width:g}" '
        f'height="{height:g}" viewBox="0 0 {width:g} {height:g}" font-size="13" text-anchor="end" '
        'font-family="JetBrains Mono,Menlo,Consolas,DejaVu Sans Mono,monospace">',
        f'<rect width="100%" height="100%" rx="10" fill="{_PAPER}"/>',
        f'<g transform="translate({MARGIN} {MARGIN})">',
        *_edges(story, layout),
        *(part for box in layout["boxes"] for part in _card(story, box)),
        "</g></svg>",
    ]
    return "".join(parts)


def band_of(card: Card) -> str:
    """The colour behind a card's heading."""
    if "derived" in card:
        return _ORDER_BANDS[min(card["derived"]["order"], len(_ORDER_BANDS)) - 1]
    return LEAF_BAND if card["kind"] == "leaf" else OPERATION_BAND


def _text(x: float, y: float, text: str, colour: str, extra: str = "") -> str:
    """Text that ends at `x`, and is centred on `y`."""
    return f'<text x="{x:.0f}" y="{y + 4.5:.0f}" fill="{colour}"{extra}>{escape(text)}</text>'


def _edges(story: Story, layout: Layout) -> Iterator[str]:
    for route in layout["routes"]:
        x, y = re.findall(r"-?\d+", route["path"])[-2:]
        yield f'<path d="{route["path"]}" fill="none" stroke="#8e99ad" stroke-width="1.6"/>'
        yield f'<path d="M{x} {y}l-9-4.5v9z" fill="#8e99ad"/>'
    for route in (route for route in layout["routes"] if route["text"]):
        (x, y), label = route["label"], ("→" if story["mode"] == "forward" else "←") + route["text"]
        half = cards.text_width(label, 13) / 2
        area = f'x="{x - half - 2:.0f}" y="{y - 9}" width="{2 * half + 4:.0f}" height="18"'
        yield f'<rect {area} fill="{_PAPER}"/>{_text(x + half, y, label, GRADIENT)}'


def _card(story: Story, box: Box) -> Iterator[str]:
    card, width = story["cards"][box["card"]], box["width"]
    band = band_of(card)
    start = ' text-anchor="start"'
    yield f'<g transform="translate({box["x"]} {box["y"]})">'
    yield f'<rect width="{width}" height="{box["height"]}" rx="9" fill="#fff" stroke="{OUTLINE}"/>'
    yield f'<path d="M1 {HEADING}V9q0-8 8-8H{width - 9}q8 0 8 8V{HEADING}z" fill="{band}"/>'
    yield _text(PADDING, HEADING / 2, title(card), INK, f'{start} font-size="15" font-weight="600"')

    top, right = HEADING + 4, width - PADDING
    arrays = {
        "value": ("value", card["value"], VALUE),
        "gradient": (
            "tangent" if story["mode"] == "forward" else "grad",
            card["gradient"],
            GRADIENT,
        ),
    }
    for name, height in box["rows"]:
        middle, top = top + height / 2, top + height
        if name in arrays:
            label, array, colour = arrays[name]
            summary = None if array is None else story["arrays"][array]
            yield from _array(summary, right, middle, colour)
            if summary and summary["form"] == "heat" and story["folded"]:
                middle -= 26  # a slim card has no room for the label beside the shape
        elif name == "contents" and card["group"]:
            yield _text(right, middle, card["group"]["size"], MUTED, ' font-size="11.5"')
            continue
        elif name == "saved":
            label = "saved"
            names = ", ".join(held["name"] for held in card["saved"])
            yield _text(
                right, middle, names or card.get("lost") or "nothing", SAVED if names else MUTED
            )
        elif name == "derived":
            label = "rule of"
            yield _text(right, middle, card["derived"]["of"], INK)
        elif name == "sum":
            label = "sum of"
            uses = sum(edge["operand"] == box["card"] for edge in story["edges"])
            yield _text(right, middle, f"{uses} parts", MUTED)
        else:
            continue
        yield _text(PADDING, middle, label, MUTED, f'{start} font-family="sans-serif"')
    yield "</g>"


def _array(summary: Summary | None, right: float, middle: float, colour: str) -> Iterator[str]:
    if summary is None:
        yield _text(right, middle, "none", MUTED)
    elif summary["form"] == "number":
        yield _text(right, middle, summary["text"], colour, ' font-size="15"')
    elif summary["form"] == "heat":
        yield _text(right, middle - 8, cards.shape_text(summary), colour)
        yield _text(right, middle + 8, summary["flag"] or summary["range"], MUTED)
    else:
        preview, widths = summary["preview"], cards.column_widths(summary)
        for index, cell in enumerate(preview["cells"]):
            row, column = divmod(index, preview["columns"])
            y = middle + (row - (preview["rows"] - 1) / 2) * GRID_LINE
            yield _text(right - sum(widths[column + 1 :]), y, cell, colour)
