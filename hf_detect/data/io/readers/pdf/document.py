"""Reading a PDF page by page, and deciding how much of it could be read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pypdfium2 as pdfium

from .....model.texts import MAX_TEXT_LENGTH
from ..content import Content, Omissions, content_of, leftmost_common
from ..limits import MAX_PAGES, UnreadableError, check_limit, locked_error
from .artwork import Artwork
from .columns import with_blocks
from .glyphs import MAX_STAMP_CHARACTERS, MIN_SCAN_SHARE, UNKNOWN, Glyph, PageGlyphs, page_glyphs
from .lines import Page, fragments_of, lines_of
from .margins import remove_headers_and_footers, remove_line_numbers
from .notes import NoteRemover
from .paragraphs import paragraphs_of

# A page's glyphs are all in memory at once.
MAX_PAGE_CHARACTERS = 500_000
# A picture that covers this share of a page leaves no room for a caption.
WHOLE_PAGE = 0.85
# A page with so many shapes and no text has its letters drawn as outlines.
MIN_OUTLINES = 200
MIN_OCR_CHARACTERS = 20
# Beside pictures of pages, less text than this is only a cover sheet.
MIN_TYPED_CHARACTERS = 100
# A long line or a figure's label can lose a few letters at an edge. Hidden text has this many, or this share of all.
MIN_HIDDEN_LETTERS = 20
MIN_HIDDEN_SHARE = 0.001
# The shares of unknown glyphs that make a document partly read: of all, and of those within words.
MAX_UNKNOWN_SHARE = 0.05
MAX_BROKEN_WORD_SHARE = 0.0005


@dataclass
class _Tally:
    """The counts that show how much of a document could be read."""

    characters: int = 0
    visible: int = 0
    hidden_letters: int = 0
    unknown: int = 0
    unknown_in_words: int = 0
    picture_pages: int = 0
    scanned_pages: int = 0
    typed_characters: int = 0
    has_backgrounds: bool = False

    def count_glyphs(self, visible: Sequence[Glyph]) -> None:
        """Count a page's visible glyphs, and those among them whose characters are not known."""
        self.visible += len(visible)
        self.unknown += sum(glyph.text == UNKNOWN for glyph in visible)
        # Bullets and mathematical signs are often unknown too, but have their own fonts.
        self.unknown_in_words += sum(
            first.run.font == second.run.font
            and not second.follows_space
            and UNKNOWN in (first.text, second.text)
            and (first.text.islower() or second.text.islower())
            for first, second in pairwise(visible)
        )

    def count_page(self, visible: Sequence[Glyph], page: PageGlyphs, artwork: Artwork, is_first: bool) -> None:
        """Count a page as scanned if it is a picture with no more text than a stamp, a title or a caption."""
        in_middle = [glyph for glyph in visible if 0.1 < glyph.y / max(page.box.top, 1) < 0.9]
        has_ocr = sum(glyph.is_ocr for glyph in in_middle) >= MIN_OCR_CHARACTERS
        is_large = artwork.picture_share >= MIN_SCAN_SHARE or artwork.shape_count >= MIN_OUTLINES
        is_covered = artwork.picture_share >= WHOLE_PAGE
        if len(visible) >= MAX_STAMP_CHARACTERS or has_ocr or not is_large:
            self.typed_characters += len(visible)
            self.has_backgrounds |= is_covered and not has_ocr
            return
        self.picture_pages += 1
        self.scanned_pages += not in_middle or (is_covered and not is_first and not self.has_backgrounds)


def _open(path: Path) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise locked_error() from error
        raise


def _read_page(page: pdfium.PdfPage, is_first: bool, tally: _Tally, omissions: Omissions) -> Page:
    textpage = page.get_textpage()
    tally.characters += textpage.count_chars()
    check_limit(tally.characters, MAX_TEXT_LENGTH, "characters")
    check_limit(textpage.count_chars(), MAX_PAGE_CHARACTERS, "characters on a page")
    artwork = Artwork(page)
    found = page_glyphs(textpage, artwork)
    visible = [glyph for glyph in found.glyphs if not glyph.is_hidden]
    tally.count_glyphs(visible)
    tally.count_page(visible, found, artwork, is_first)
    tally.hidden_letters += sum(glyph.is_hidden and glyph.text.isalnum() for glyph in found.glyphs)
    omissions.has_hidden_text |= artwork.has_sizeless_text
    omissions.has_pictures |= bool(artwork.pictures)
    omissions.drop_note(found.slanted)
    return Page(found.box, lines_of(fragments_of(found.glyphs)), found.rules)


def _check_readable(tally: _Tally, page_count: int) -> None:
    has_only_pictures = tally.picture_pages > 0 and tally.typed_characters < MIN_TYPED_CHARACTERS
    if has_only_pictures or tally.scanned_pages > page_count / 2:
        raise UnreadableError(
            "scanned", f"{tally.picture_pages} of its {page_count} pages are pictures; run it through OCR"
        )
    if tally.unknown > tally.visible / 2:
        raise UnreadableError("broken", "its fonts do not say which letters they draw; run it through OCR")


def _body_size(pages: Sequence[Page]) -> float:
    """Return the largest font size that much of the text has. Notes may outweigh the body."""
    weights: Counter[int] = Counter()
    for page in pages:
        for line in page.lines:
            weights[-round(line.size * 10)] += len(line.text)
    return -leftmost_common(weights) / 10


def read_pdf(path: Path) -> Content:
    """Return the content of a PDF.

    Raises:
        UnreadableError: If it is locked, too large or scanned, or if most of its glyphs have no known characters.
    """
    omissions = Omissions()
    tally = _Tally()
    pages: list[Page] = []
    with _open(path) as document:
        check_limit(len(document), MAX_PAGES, "pages")
        for page in document:
            pages.append(_read_page(page, not pages, tally, omissions))
            page.close()
    _check_readable(tally, len(pages))
    omissions.has_hidden_text |= tally.hidden_letters > min(MIN_HIDDEN_LETTERS, MIN_HIDDEN_SHARE * tally.visible)
    omissions.has_unread_part = (
        tally.scanned_pages > 0
        or tally.unknown > MAX_UNKNOWN_SHARE * tally.visible
        or tally.unknown_in_words > MAX_BROKEN_WORD_SHARE * tally.visible
    )
    body_size = _body_size(pages)
    remove_line_numbers(pages)
    remove_headers_and_footers(pages, body_size)
    laid_out = with_blocks(pages)
    notes = NoteRemover(body_size, omissions)
    for page, blocks in laid_out:
        notes.remove(page, blocks)
    return content_of(paragraphs_of(laid_out), omissions)
