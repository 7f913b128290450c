"""What a reader returns, and the one layout in which the paragraphs of every format become text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from ....model.excerpts import HIDDEN_TEXT, PARTLY_READ
from ....model.prose import SET_OFF
from .limits import UnreadableError
from .visibility import Visibility

# In points: a little under the quarter of an inch that is the smallest usual indent.
MIN_INDENT = 14
# The body's margin is the leftmost at which this share of the text starts.
MIN_BODY_SHARE = 0.15
NOTE_MARK = re.compile(r"\[?(?:\d{1,3}(?:[,–-] ?\d{1,3}){0,9}|[ivx]{1,5}|[*∗†‡§]{1,3})\]?")
# After a digit or a short symbol, as in "10" or "km", a raised number is an exponent.
BEFORE_NOTE_MARK = re.compile(r"(?:[^\W\d]{3}|[.,;:!?\"'”’»\]]|\w{3}\)) ?$")
LIST_MARKER = re.compile(r"(?:[•◦▪■●○‣⁃·*–-]|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{2,4})[.)]|\[\d{1,3}\])(?=\s|$)")
# Every kind of white space but those that do not break.
SPACES = re.compile(r"[^\S\xa0\u202f]+")
QUOTATION_STYLE = re.compile(r"quot(?:e|ation)|block ?text", re.IGNORECASE)
CODE_STYLE = re.compile(r"\bcode\b|sourcecode|preformatted", re.IGNORECASE)
OTHER_STYLE = re.compile(r"^(?:heading|title|subtitle|list|toc|contents|caption|bibliography)", re.IGNORECASE)
# Stands where hidden text took no room. No markup can hold this character.
COLLAPSED = "\0"


@dataclass(frozen=True)
class Content:
    """A document's text, and the flags `hidden_text` and `partly_read` if they apply."""

    text: str
    notes: tuple[str, ...] = ()


class Kind(Enum):
    """What a paragraph is, as far as its layout depends on that."""

    PLAIN = auto()  # a block quotation if it is indented
    QUOTATION = auto()
    CODE = auto()
    TABLE = auto()
    OTHER = auto()  # its indent means nothing: a heading, a list item, a centred line


@dataclass(frozen=True, slots=True)
class Paragraph:
    """A block of text. `indent` is the distance of its leftmost line from the margin, in points."""

    text: str
    kind: Kind = Kind.PLAIN
    indent: float = 0


@dataclass
class Omissions:
    """What a reader has left out of a document."""

    has_hidden_text: bool = False
    has_unread_part: bool = False
    has_pictures: bool = False
    note_characters: int = 0

    def hide(self, text: str) -> None:
        """Record hidden text. Spaces and punctuation are often hidden by accident, and do not count."""
        self.has_hidden_text = self.has_hidden_text or any(map(str.isalnum, text))

    def drop_note(self, text: str) -> None:
        """Record the text of a footnote or of something else beside the body."""
        self.note_characters += len(" ".join(text.split()))


@dataclass
class ParagraphBuilder:
    """Collects the pieces of one paragraph after another."""

    omissions: Omissions
    pieces: list[str] = field(default_factory=list)

    def add(self, text: str, seen: Visibility = Visibility.VISIBLE, is_raised: bool = False) -> None:
        """Add a piece of text, unless it is hidden or a note's mark. A line feed in it is a manual line break."""
        if not text:
            return
        if seen is not Visibility.VISIBLE:
            self.omissions.hide(text)
            self.pieces.append(" " if seen is Visibility.BLANK or text.isspace() else COLLAPSED)
        elif not (is_raised and is_note_mark(text, "".join(piece[-5:] for piece in self.pieces[-5:]))):
            self.pieces.append(text)

    def finish(self, kind: Kind = Kind.PLAIN, indent: float = 0) -> list[Paragraph]:
        """Return the paragraph in a list, which is empty if it has no text, and start the next."""
        text = without_collapsed("".join(self.pieces)).replace("\xad", "")
        self.pieces.clear()
        if kind is Kind.CODE:
            text = "\n".join(line.expandtabs(4).rstrip() for line in text.splitlines() if line.strip())
        else:
            text = "\n".join(SPACES.sub(" ", line).strip() for line in text.split("\n"))
            text = re.sub(r"\n{3,}", "\n\n", text).strip()
        return [Paragraph(text, kind, indent)] if text else []


def without_collapsed(text: str) -> str:
    """Remove each `COLLAPSED`, or make it a space if hidden letters have replaced the spaces between the words."""
    lacks_spaces = text.count(" ") < len(text) / 25 < text.count(COLLAPSED)
    return text.replace(COLLAPSED, " " if lacks_spaces else "")


def is_note_mark(raised: str, before: str) -> bool:
    """Return whether a superscript is a note's mark, going by the text just before it."""
    return bool(NOTE_MARK.fullmatch(raised.strip()) and BEFORE_NOTE_MARK.search(before[-5:]))


def paragraph_kind(style_names: Iterable[str], is_aligned_left: bool, is_hanging: bool) -> Kind:
    """Return the kind of a word processor's paragraph, from the names of its style and of those it is based on."""
    for name in style_names:
        for pattern, kind in ((QUOTATION_STYLE, Kind.QUOTATION), (CODE_STYLE, Kind.CODE), (OTHER_STYLE, Kind.OTHER)):
            if pattern.search(name):
                return kind
    return Kind.PLAIN if is_aligned_left and not is_hanging else Kind.OTHER


def table(rows: Iterable[Sequence[Sequence[Paragraph]]]) -> list[Paragraph]:
    """Return a table's rows as lines. A row of one cell, or with several paragraphs in a cell, stays paragraphs."""
    paragraphs: list[Paragraph] = []
    lines: list[str] = []

    def end_lines() -> None:
        if lines:
            paragraphs.append(Paragraph("\n".join(lines), Kind.TABLE))
            lines.clear()

    for cells in rows:
        is_layout = any(len(cell) > 1 or "\n\n" in cell[0].text or cell[0].kind is Kind.TABLE for cell in cells if cell)
        if is_layout or len(cells) == 1:
            end_lines()
            paragraphs += [paragraph for cell in cells for paragraph in cell]
        elif any(cells):
            lines.append("\t".join(" ".join(cell[0].text.split()) if cell else "" for cell in cells).strip())
    end_lines()
    return paragraphs


def leftmost_common(weights: Counter[int]) -> int:
    """Return the lowest position that has a fair share of the weight."""
    enough = min(MIN_BODY_SHARE * weights.total(), max(weights.values(), default=0))
    return min((position for position, weight in weights.items() if weight >= enough), default=0)


def _laid_out(paragraphs: Sequence[Paragraph]) -> str:
    indents: Counter[int] = Counter()
    for paragraph in paragraphs:
        if paragraph.kind is Kind.PLAIN:
            indents[round(paragraph.indent)] += len(paragraph.text)
    margin = leftmost_common(indents)
    pieces = []
    previous_kind = None
    for paragraph in paragraphs:
        text = paragraph.text
        is_indented = paragraph.kind is Kind.PLAIN and paragraph.indent - margin >= MIN_INDENT
        if paragraph.kind in (Kind.QUOTATION, Kind.CODE) or (is_indented and not LIST_MARKER.match(text)):
            text = "\n".join(SET_OFF + line if line else "" for line in text.split("\n"))
        # Word processors keep each line of code as a paragraph.
        pieces += ["\n" if paragraph.kind is previous_kind is Kind.CODE else "\n\n", text]
        previous_kind = paragraph.kind
    return "".join(pieces[1:])


def content_of(paragraphs: Sequence[Paragraph], omissions: Omissions) -> Content:
    """Return the paragraphs as text, with the flags for what was left out.

    Raises:
        UnreadableError: If the document has pictures and no text.
    """
    text = _laid_out(paragraphs)
    if not text and omissions.has_pictures and not omissions.has_hidden_text:
        raise UnreadableError("scanned", "it has only pictures; run it through OCR")
    notes = []
    if omissions.has_hidden_text:
        notes.append(HIDDEN_TEXT)
    if omissions.has_unread_part or omissions.note_characters > len(text):
        notes.append(PARTLY_READ)
    return Content(text, tuple(notes))
