"""The pictures and shapes on a page, and what they do to the visibility of its text.

The page is rendered with and without its text, so that PDFium accounts for covering shapes, clipping and layers.
"""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

from ..visibility import Color

MAX_FORM_DEPTH = 15
# In points. A thinner shape is a rule.
MAX_RULE_THICKNESS = 2.5
RENDERED_PIXELS = 1000
MAX_PICTURE_PIXELS = 100_000_000


class Box(NamedTuple):
    """A rectangle in points, with y running upwards."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def area(self) -> float:
        return max(self.right - self.left, 0) * max(self.top - self.bottom, 0)

    def within(self, other: "Box") -> "Box":
        """Return the part of this box that lies in the other."""
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def holds(self, x: float, y: float) -> bool:
        """Return whether the point lies in the box."""
        return self.left <= x <= self.right and self.bottom <= y <= self.top


@dataclass(frozen=True, slots=True)
class Sample:
    """What a page shows where a glyph lies: the colour behind it, and whether the glyph changes anything."""

    background: Color
    is_drawn: bool


def address(pointer: ctypes._Pointer) -> int:
    """Return a number that identifies one of PDFium's objects."""
    return ctypes.addressof(pointer.contents) if pointer else 0


class Artwork:
    """All that a page draws besides text.

    Attributes:
        box: The part of the page that is shown.
        pictures, rules: The boxes of its pictures and of its horizontal lines.
        shape_count: The number of its other shapes.
        has_sizeless_text: Whether it has text of size zero, which PDFium does not extract.
    """

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page = page
        self.box = Box(*page.get_bbox())
        self.pictures: list[Box] = []
        self.rules: list[Box] = []
        self.shape_count = 0
        self.has_sizeless_text = False
        self._texts: list[pdfium.PdfObject] = []
        self._picture_pixels = 0
        for item, box in self._objects():
            self._add(item, box)

    def _objects(self) -> Iterator[tuple[pdfium.PdfObject, Box]]:
        for item in self._page.get_objects(max_depth=MAX_FORM_DEPTH):
            bounds = item.get_bounds()
            form = item.container
            while form is not None:
                bounds = form.get_matrix().on_rect(*bounds)
                form = form.container
            yield item, Box(*bounds)

    def _add(self, item: pdfium.PdfObject, box: Box) -> None:
        if item.type == raw.FPDF_PAGEOBJ_TEXT:
            self._texts.append(item)
            self.has_sizeless_text |= item.get_font_size() == 0
        elif item.type == raw.FPDF_PAGEOBJ_IMAGE:
            self.pictures.append(box.within(self.box))
            width, height = item.get_px_size()
            self._picture_pixels += width * height
        elif item.type != raw.FPDF_PAGEOBJ_FORM:
            if box.top - box.bottom <= MAX_RULE_THICKNESS:
                self.rules.append(box)
            elif box.right - box.left > MAX_RULE_THICKNESS:
                self.shape_count += 1

    @property
    def picture_share(self) -> float:
        """The share of the page that pictures cover. A scan may come in strips."""
        return min(sum(picture.area for picture in self.pictures) / max(self.box.area, 1), 1)

    def _render(self) -> NDArray[np.uint8]:
        scale = RENDERED_PIXELS / max(self.box.right - self.box.left, self.box.top - self.box.bottom)
        bitmap = self._page.render(scale, draw_annots=False, may_draw_forms=False, rev_byteorder=True)
        return np.array(bitmap.to_numpy()[:, :, :3])

    @cached_property
    def _renderings(self) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """The page without its text, and the colour values that the text changes."""
        self._page.set_rotation(0)
        with_text = self._render()
        for text in self._texts:
            raw.FPDFPageObj_SetIsActive(text, False)
        without_text = self._render()
        return without_text, with_text != without_text

    def sample(self, box: Box) -> Sample | None:
        """Return what the page shows in the box, or `None` if its pictures are too large to find out."""
        if self._picture_pixels > MAX_PICTURE_PIXELS:
            return None
        background, changed = self._renderings
        height, width, _channels = changed.shape
        scale = width / (self.box.right - self.box.left)
        left = min(max(int((box.left - self.box.left) * scale), 0), width - 1)
        right = min(max(int((box.right - self.box.left) * scale), left), width - 1)
        top = min(max(int((self.box.top - box.top) * scale), 0), height - 1)
        bottom = min(max(int((self.box.top - box.bottom) * scale), top), height - 1)
        red, green, blue = background[(top + bottom) // 2, (left + right) // 2].tolist()
        return Sample((red, green, blue), bool(changed[top : bottom + 1, left : right + 1].any()))
