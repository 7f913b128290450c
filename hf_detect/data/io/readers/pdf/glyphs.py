"""The glyphs of a page that a reader sees, with their characters repaired."""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pypdfium2 as pdfium
from pypdfium2 import raw

from ..visibility import MIN_FONT_SIZE, Color, blends_in
from .artwork import Artwork, Box, address
from .tags import is_artifact, tagged_paragraphs

BOLD_FONT = re.compile(r"bold|black|heavy|demi|cmbx|sfbx|-medi", re.IGNORECASE)
MONOSPACED_FONT = re.compile(r"mono(?!type)|courier|consol|menlo|cmtt|sftt|nimbusmon", re.IGNORECASE)
STROKED = (raw.FPDF_TEXTRENDERMODE_STROKE, raw.FPDF_TEXTRENDERMODE_STROKE_CLIP)
FILLED_AND_STROKED = (raw.FPDF_TEXTRENDERMODE_FILL_STROKE, raw.FPDF_TEXTRENDERMODE_FILL_STROKE_CLIP)
# PDFium puts this in place of a hyphen at a line's end.
LINE_END_HYPHEN = "\x02"
# Stands for a glyph whose character the file does not give.
UNKNOWN = "\ufffd"
# TeX draws an accent as a glyph of its own, over its letter.
ACCENTS = {
    **{"`": "\u0300", "´": "\u0301", "ˆ": "\u0302", "^": "\u0302", "˜": "\u0303", "~": "\u0303", "¯": "\u0304"},
    **{"˘": "\u0306", "˙": "\u0307", "¨": "\u0308", "˚": "\u030a", "˝": "\u030b", "ˇ": "\u030c", "¸": "\u0327"},
}
# In degrees. A scanned page may be this crooked.
MAX_SKEW = 10
# A page with less visible text than this, over pictures that cover this share of it, is a scan.
MAX_STAMP_CHARACTERS = 200
MIN_SCAN_SHARE = 0.2


@dataclass(slots=True)
class Run:
    """The formatting of glyphs that are drawn together. `inks` are the colours and opacities that draw them."""

    font: int
    size: float
    angle: float
    inks: list[tuple[Color, float]]
    is_bold: bool
    is_monospaced: bool
    is_embedded: bool
    is_artifact: bool
    paragraph: int  # its number in a tagged page, or else 0


@dataclass(slots=True)
class Glyph:
    """One character and where it is. `x` and `y` are the start of its baseline."""

    text: str
    box: Box
    x: float
    y: float
    run: Run
    follows_space: bool
    is_guessed: bool
    is_hidden: bool = False
    is_ocr: bool = False


def _inks(textpage: pdfium.PdfTextPage, index: int, mode: int) -> list[tuple[Color, float]]:
    if mode in (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP):
        return []
    getters = [] if mode in STROKED else [raw.FPDFText_GetFillColor]
    if mode in STROKED or mode in FILLED_AND_STROKED:
        getters.append(raw.FPDFText_GetStrokeColor)
    inks: list[tuple[Color, float]] = []
    for get_color in getters:
        red, green, blue, alpha = (ctypes.c_uint(value) for value in (0, 0, 0, 255))
        get_color(textpage, index, red, green, blue, alpha)
        inks.append(((red.value, green.value, blue.value), alpha.value / 255))
    return inks


def _run(textpage: pdfium.PdfTextPage, index: int, paragraphs: dict[int, int]) -> Run:
    text_object = raw.FPDFText_GetTextObject(textpage, index)
    font = raw.FPDFTextObj_GetFont(text_object)
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(textpage, index, matrix)
    buffer = ctypes.create_string_buffer(256)
    raw.FPDFFont_GetBaseFontName(font, buffer, len(buffer))
    name = buffer.value.decode("latin-1")
    size = raw.FPDFText_GetFontSize(textpage, index)
    return Run(
        font=address(font),
        size=abs(size) * math.hypot(matrix.c, matrix.d),
        angle=math.degrees(math.atan2(matrix.b * size, matrix.a * size)),
        inks=_inks(textpage, index, raw.FPDFTextObj_GetTextRenderMode(text_object)),
        is_bold=bool(BOLD_FONT.search(name)),
        is_monospaced=bool(MONOSPACED_FONT.search(name)),
        is_embedded=bool(raw.FPDFFont_GetIsEmbedded(font)),
        is_artifact=is_artifact(text_object),
        paragraph=paragraphs.get(raw.FPDFPageObj_GetMarkedContentID(text_object), 0),
    )


def _character(code: int) -> str:
    """Return the text for a code point, with ligatures and Arabic's positional forms as plain letters."""
    character = chr(code) if code <= 0x10FFFF else UNKNOWN
    if 0xFB00 <= code <= 0xFEFC:
        return unicodedata.normalize("NFKC", character)
    return UNKNOWN if unicodedata.category(character) in ("Cc", "Co") or code in (0xFFFE, 0xFFFF) else character


def _extracted(textpage: pdfium.PdfTextPage) -> Iterator[Glyph]:
    """Yield the glyphs in the order of the file. Spaces are not among them."""
    handle = textpage.raw
    paragraphs = tagged_paragraphs(textpage.page)
    runs: dict[int, Run] = {}
    rect = raw.FS_RECTF()
    x = ctypes.c_double()
    y = ctypes.c_double()
    follows_space = False
    for index in range(textpage.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, index)
        is_guessed = raw.FPDFText_HasUnicodeMapError(handle, index) == 1
        if code == 32 or (code in (9, 10, 13, 160) and not is_guessed):
            follows_space = True
            continue
        key = address(raw.FPDFText_GetTextObject(handle, index))
        if not key:
            continue
        if key not in runs:
            runs[key] = _run(textpage, index, paragraphs)
        raw.FPDFText_GetLooseCharBox(handle, index, rect)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        is_hyphen = code == ord(LINE_END_HYPHEN) and raw.FPDFText_IsHyphen(handle, index) == 1
        box = Box(rect.left, rect.bottom, rect.right, rect.top)
        yield Glyph("-" if is_hyphen else _character(code), box, x.value, y.value, runs[key], follows_space, is_guessed)
        follows_space = False


def _measure_small_fonts(glyphs: Sequence[Glyph]) -> None:
    """Give a font its real size where the stated one is tiny, since a bitmap font may have a scale of its own."""
    small = [glyph for glyph in glyphs if glyph.run.size < MIN_FONT_SIZE]
    heights: dict[tuple[int, float], float] = {}
    for glyph in small:
        key = (glyph.run.font, glyph.run.size)
        heights[key] = max(heights.get(key, 0), glyph.box.top - glyph.box.bottom)
    for glyph in small:
        height = heights.get((glyph.run.font, glyph.run.size), 0)
        if height > 2 * MIN_FONT_SIZE:
            glyph.run.size = height


def _is_visible(glyph: Glyph, artwork: Artwork) -> bool:
    run = glyph.run
    if run.size < MIN_FONT_SIZE or not run.inks or glyph.box.within(artwork.box).area < glyph.box.area / 4:
        return False
    sample = artwork.sample(glyph.box)
    if sample is None:
        return True
    # A font that this machine lacks may draw nothing, though no shape covers it.
    # An accent that has no width is drawn outside its box.
    if not sample.is_drawn and (run.is_embedded or glyph.text.isascii()) and glyph.box.area > 0:
        return False
    return not all(blends_in(color, sample.background, opacity) for color, opacity in run.inks)


def _mark_hidden(glyphs: Sequence[Glyph], artwork: Artwork) -> None:
    """Mark the glyphs that cannot be seen, unless they are the OCR layer of a scanned page."""
    for glyph in glyphs:
        glyph.is_hidden = not _is_visible(glyph, artwork)
    if artwork.picture_share >= MIN_SCAN_SHARE:
        sides = list(zip(*artwork.pictures, strict=True))
        scan = Box(min(sides[0]), min(sides[1]), max(sides[2]), max(sides[3]))
        on_scan = [glyph for glyph in glyphs if scan.holds(glyph.x, glyph.y)]
        if sum(not glyph.is_hidden for glyph in on_scan) < MAX_STAMP_CHARACTERS:
            for glyph in on_scan:
                glyph.is_ocr = glyph.is_hidden
                glyph.is_hidden = False


def _mark_unknown_fonts(glyphs: Sequence[Glyph]) -> None:
    """Mark all glyphs of a font without a Unicode map as unknown, unless their codes read as letters."""
    guessed: dict[int, list[Glyph]] = {}
    for glyph in glyphs:
        if glyph.is_guessed:
            guessed.setdefault(glyph.run.font, []).append(glyph)
    for of_font in guessed.values():
        text = "".join(glyph.text for glyph in of_font)
        vowels = sum(map(text.lower().count, "aeiou"))
        if text.count(UNKNOWN) > len(text) / 10 or (len(text) > 50 and vowels < len(text) / 5):
            for glyph in of_font:
                glyph.text = UNKNOWN


def _with_accents(glyphs: Sequence[Glyph]) -> Iterator[Glyph]:
    """Yield the glyphs, with each accent that is drawn over a letter made part of it."""
    accents = set()
    for index, accent in enumerate(glyphs):
        if accent.text not in ACCENTS:
            continue
        middle = (accent.box.left + accent.box.right) / 2
        for letter in [*glyphs[index + 1 : index + 2], *glyphs[max(index - 1, 0) : index]]:
            is_over = letter.box.left < middle < letter.box.right and abs(letter.y - accent.y) < letter.run.size / 2
            if is_over and letter.text.isalpha():
                letter.text = unicodedata.normalize("NFC", letter.text.replace("ı", "i") + ACCENTS[accent.text])
                if index + 1 < len(glyphs) and letter is glyphs[index + 1]:
                    letter.follows_space = accent.follows_space
                accents.add(index)
                break
    return (glyph for index, glyph in enumerate(glyphs) if index not in accents)


def _with_whole_ligatures(glyphs: Iterator[Glyph]) -> Iterator[Glyph]:
    """Yield one glyph for the characters that share a place. PDFium reverses those of Arabic, as in lam-alef."""
    for _place, group in groupby(glyphs, lambda glyph: (glyph.box, glyph.is_hidden)):
        first, *others = group
        text = "".join([first.text, *(" " * other.follows_space + other.text for other in others)])
        if others and len(first.text) == 1 and unicodedata.bidirectional(first.text) == "AL":
            text = text[::-1]
        first.text = text
        yield first


def _turned(x: float, y: float, page: Box, quarter_turns: int) -> tuple[float, float]:
    """Return a point's distance from the left and the bottom of a page whose text is turned by so much."""
    distances = (x - page.left, y - page.bottom, page.right - x, page.top - y)
    return distances[quarter_turns], distances[(quarter_turns + 1) % 4]


def _turned_box(box: Box, page: Box, quarter_turns: int) -> Box:
    x1, y1 = _turned(box.left, box.bottom, page, quarter_turns)
    x2, y2 = _turned(box.right, box.top, page, quarter_turns)
    return Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))


@dataclass
class PageGlyphs:
    """A page's text, turned upright. `slanted` is the visible text in other directions, such as a watermark."""

    box: Box
    glyphs: list[Glyph]
    slanted: str
    rules: list[Box]


def page_glyphs(textpage: pdfium.PdfTextPage, artwork: Artwork) -> PageGlyphs:
    """Return the glyphs of a page, of which the hidden ones are marked."""
    glyphs = list(_extracted(textpage))
    _measure_small_fonts(glyphs)
    _mark_hidden(glyphs, artwork)
    _mark_unknown_fonts(glyphs)
    directions = Counter(round(glyph.run.angle / 90) % 4 for glyph in glyphs if not glyph.is_hidden)
    turns = max(directions, key=directions.__getitem__, default=0)
    upright = []
    slanted = []
    for glyph in glyphs:
        if glyph.is_hidden or abs((glyph.run.angle - 90 * turns + 180) % 360 - 180) <= MAX_SKEW:
            glyph.box = _turned_box(glyph.box, artwork.box, turns)
            glyph.x, glyph.y = _turned(glyph.x, glyph.y, artwork.box, turns)
            upright.append(glyph)
        else:
            slanted.append(glyph.text)
    return PageGlyphs(
        _turned_box(artwork.box, artwork.box, turns),
        list(_with_whole_ligatures(_with_accents(upright))),
        "".join(slanted),
        [_turned_box(rule, artwork.box, turns) for rule in artwork.rules],
    )
