"""Deciding whether text of a given size and colour can be seen."""

import re
from enum import Enum, auto

# Red, green and blue, each from 0 to 255.
Color = tuple[float, float, float]
WHITE: Color = (255, 255, 255)
BLACK: Color = (0, 0, 0)
# Light grey (#ccc) and yellow can be read on white, and #ddd hardly can.
MIN_COLOR_DIFFERENCE = 36
# In points. Small print has 5 or more.
MIN_FONT_SIZE = 3
POINTS = {"pt": 1, "px": 0.75, "pc": 12, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "rem": 12, "vw": 9, "vh": 6}
LENGTH = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)([a-z%]*)")


class Visibility(Enum):
    """How a piece of text appears."""

    VISIBLE = auto()
    BLANK = auto()  # it leaves a gap, as white text does
    COLLAPSED = auto()  # it takes no room


def hex_color(value: str | None) -> Color | None:
    """Return the colour that six hexadecimal digits give, or `None` for another value, such as `auto`."""
    digits = re.match(r"#?([0-9a-fA-F]{6})", value or "")
    if digits is None:
        return None
    red, green, blue = bytes.fromhex(digits[1])
    return red, green, blue


def points(value: str | None, font_size: float = 12, whole: float = 12) -> float | None:
    """Return a length such as `2cm` in points, or `None` if it is no length. A percentage is of `whole`."""
    length = LENGTH.fullmatch(value or "")
    if length is None:
        return None
    units = POINTS | {"": POINTS["px"], "em": font_size, "ex": font_size / 2, "ch": font_size / 2, "%": whole / 100}
    return float(length[1]) * units[length[2]] if length[2] in units else None


def blends_in(color: Color | None, background: Color | None, opacity: float = 1) -> bool:
    """Return whether text is lost on its background. `None` is a colour that is not known, such as a picture's."""
    difference = 255.0
    if color is not None and background is not None:
        difference = max(abs(one - other) for one, other in zip(color, background, strict=True))
    return difference * opacity < MIN_COLOR_DIFFERENCE


def visibility(size: float, color: Color | None, background: Color | None, opacity: float = 1) -> Visibility:
    """Return how text with this font size, in points, and these colours appears."""
    if size < MIN_FONT_SIZE:
        return Visibility.COLLAPSED
    return Visibility.BLANK if blends_in(color, background, opacity) else Visibility.VISIBLE
