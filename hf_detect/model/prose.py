"""Finding a text's running prose, which is all that a detector of machine text judges.

It works on plain text, so that a table's cell and a document of any format are treated alike.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from .excerpts import MOSTLY_LEFT_OUT, NO_PROSE, Excerpt, Range, flags_of
from .references import ENTRY_START, HEADING, INLINE_ENTRY, INLINE_HEADING, is_reference
from .settings import DetectorSettings
from .texts import count_words

# The readers of documents start each line of a block quotation or of code with this. It is white space to any model.
SET_OFF = "\u2003\u2003"

MAX_HEADING_WORDS = 12
MAX_QUESTION_WORDS = 8
MAX_TITLE_WORDS = 20
MIN_PARAGRAPH_WORDS = 25
# From this length, style guides set a quotation apart from the text.
MIN_QUOTATION_WORDS = 40
MAX_DECLARATION_WORDS = 120
MAX_ROW_WORDS = 80
MIN_INDENT = 4
MAX_INDENTED_FRACTION = 0.25
# Where no line is longer than this, lines that come near the longest were wrapped.
MAX_WRAPPED_CHARACTERS = 130
FULL_LINE_FRACTION = 0.7
MIN_LETTER_FRACTION = 0.5

LINE = re.compile(r"[^\r\n]+")
LINE_BREAK = re.compile(r"\r\n?|\n")
SENTENCE_END = re.compile(r"[.!?…。！？؟।][\"'”’»)\]*_]{0,3}\d{0,2}$")
LIST_MARK = re.compile(r"(?:[•◦▪●*-]|\d{1,2}[.)])[ \t]+")
MARKDOWN_HEADING = re.compile(r"#{1,6} |\*\*[^*]+\*\*:?$")
CAPTION = re.compile(r"(?:Table|Figure|Fig\.) \d{1,3}[.:] ")
FENCE = ("```", "~~~")
CODE = re.compile(
    r"def \w+\(|class \w+[:(]|import [\w.]+(?: as \w+)?;?$|from [\w.]+ import |#include|[\w.\[\]]+ [-+*/]?= \S"
    r"|[\w.]+\(.*\)$|(?:for|while|if|elif) .*[(\[=<>].*:$|return [^.]*$|.*(?:[{}]|\);)$"
)
DECLARATION = re.compile(
    r"(?i)\bI (?:hereby )?(?:declare|certify|pledge)\b|\bpartial fulfil"
    r"|\bthis (?:essay|assignment|work|paper|thesis|dissertation|report|submission)\b[^.]{0,80}\b(?:my|your) own\b"
)
OPENING_MARKS = ("“", '"', "‘", "'", "„", "«")
CLOSING_MARK = re.compile(
    r"[”\"’'“»]\.?(?P<citation> ?\([^()]{1,80}\)| ?\[\d{1,3}\]|\d{1,2}| ?[—–-] ?[A-Z][^”\"’]{1,60})?\.?$"
)
# Dialogue has more marks than those around it.
ONE_QUOTATION = re.compile(r"“[^”]+”|\"[^\"]+\"|«[^»]+»|„[^“]+“")
# A citation that names a page, or that follows the full stop, as only that of a block quotation does.
CITATION = re.compile(r"(?:[.!?] \([^()]{0,80}\d\)|\([^()]{0,80}\bpp?\. ?[\d–-]+\)\.?)$")
# A note's mark in Markdown, or as plain text has it: a number that is joined to a word or to the punctuation after it.
NOTE_MARK = re.compile(r"(?P<markdown>\[\^\w{1,20}\])|[a-z]{3}[.,;:!?”\"’)]{0,2}(?P<number>\d{1,2})(?=[.,;:]?(?:\s|$))")


@dataclass(slots=True)
class _Block:
    """A paragraph, a heading, a table's row or the like.

    Attributes:
        start, end: Its range of characters, without the white space around it.
        indent: The least indentation of its lines.
        is_prose: It is true until a rule shows otherwise.
    """

    start: int
    end: int
    indent: int = 0
    lines: int = 1
    is_prose: bool = True
    text: str = ""
    words: int = 0

    @property
    def is_paragraph(self) -> bool:
        return self.is_prose and self.words >= MIN_PARAGRAPH_WORDS

    @property
    def ends_sentence(self) -> bool:
        return bool(SENTENCE_END.search(self.text[-8:]))


def _is_table_row(line: str) -> bool:
    """Return whether a line has cells, of which none holds a paragraph."""
    mark = LIST_MARK.match(line)
    cells = line.split("|") if line.count("|") > 1 else line[mark.end() if mark else 0 :].split("\t")
    if len(cells) < 2:
        return False
    lengths = [count_words(cell) for cell in cells]
    return max(lengths) < MIN_PARAGRAPH_WORDS and sum(lengths) <= MAX_ROW_WORDS


def _lines(text: str) -> Iterator[_Block]:
    """Yield the lines that are not blank. Those of code, tables, marked quotations and notes are no prose."""
    lines = [line for line in LINE.finditer(text) if not line[0].isspace()]
    fences_left = sum(line[0].lstrip().startswith(FENCE) for line in lines)
    is_fenced = False
    for line in lines:
        content = line[0].strip()
        margin = line[0][: len(line[0]) - len(line[0].lstrip())]
        is_fence = content.startswith(FENCE)
        if is_fence:
            fences_left -= 1
            is_fenced = not is_fenced and fences_left > 0
        is_code = is_fence or is_fenced or (len(content) <= MAX_WRAPPED_CHARACTERS and bool(CODE.match(content)))
        is_quoted = margin.startswith(SET_OFF) or content.startswith(">")
        start = line.start() + len(margin)
        is_note = content.startswith("[^") and "]:" in content[:24]
        is_prose = not (is_code or is_quoted or is_note or _is_table_row(content))
        yield _Block(start, start + len(content), len(margin.expandtabs(MIN_INDENT)), is_prose=is_prose, text=content)


def _continues(text: str, block: _Block, previous: _Block, line: _Block, full_line: float) -> bool:
    """Return whether a line carries on a block that ends with `previous`. A line of `full_line` characters wraps."""
    is_adjacent = len(LINE_BREAK.findall(text, previous.end, line.start)) == 1
    if not (is_adjacent and previous.is_prose and line.is_prose):
        return False
    if ENTRY_START.match(line.text) or HEADING.fullmatch(line.text):
        return False
    is_wrapped = len(previous.text) >= full_line
    hangs = line.indent > block.indent and len(line.text) <= MAX_WRAPPED_CHARACTERS
    if (is_wrapped or hangs) and ENTRY_START.match(block.text):
        return True
    return not previous.ends_sentence and (is_wrapped or line.text[0].islower())


def _split_inline_references(text: str, block: _Block) -> list[_Block]:
    """Split a block before a list of references that starts within it, and before each of the entries."""
    heading = INLINE_HEADING.search(text, block.start, block.end)
    if heading is None:
        return [block]
    entries = [entry.start() for entry in INLINE_ENTRY.finditer(text, heading.end(), block.end)]
    edges = sorted({block.start, heading.start(), heading.end(), *entries, block.end})
    return [_Block(start, start + len(text[start:end].rstrip())) for start, end in pairwise(edges)]


def _blocks(text: str) -> list[_Block]:
    """Return a text's blocks, with wrapped lines joined."""
    lines = list(_lines(text))
    longest = max((len(line.text) for line in lines if line.is_prose), default=0)
    full_line = FULL_LINE_FRACTION * longest if longest <= MAX_WRAPPED_CHARACTERS else math.inf
    joined = lines[:1]
    for previous, line in pairwise(lines):
        if _continues(text, joined[-1], previous, line, full_line):
            joined[-1].end = line.end
            joined[-1].lines += 1
            joined[-1].indent = min(joined[-1].indent, line.indent)
        else:
            joined.append(line)
    blocks = []
    for block in joined:
        blocks += _split_inline_references(text, block) if block.is_prose else [block]
    for block in blocks:
        block.text = text[block.start : block.end]
        block.words = count_words(block.text)
    return blocks


def _leave_out_references(blocks: Sequence[_Block]) -> None:
    is_under_heading = False
    follows_entry = False
    for block in blocks:
        is_heading = bool(HEADING.fullmatch(block.text))
        is_under_heading = is_under_heading or is_heading
        is_entry = is_reference(block.text, is_under_heading or follows_entry)
        if is_heading or is_entry:
            block.is_prose = False
        follows_entry = is_entry


def _leave_out_quotations(blocks: Sequence[_Block]) -> None:
    """Leave out the block quotations that plain text shows by indentation, quotation marks or a citation."""
    paragraphs = [block for block in blocks if block.is_paragraph]
    # Many writers indent the first line of all or most paragraphs.
    margin = median_low(block.indent for block in paragraphs) if paragraphs else 0
    indented = [block for block in paragraphs if block.indent >= margin + MIN_INDENT]
    is_indent_rare = len(indented) <= max(1, len(paragraphs) * MAX_INDENTED_FRACTION)
    is_open = False  # a quotation of several paragraphs has a closing mark only after its last
    for previous, block in pairwise(blocks):
        is_introduced = previous.text.endswith(":") or is_open
        is_cited = bool(CITATION.search(block.text[-100:]))
        is_quotation = is_introduced and is_cited
        is_open = False
        if block.text.startswith(OPENING_MARKS):
            closing = CLOSING_MARK.search(block.text[-100:])
            is_open = is_introduced and not re.search("[”\"“»]|[.,!?][’']", block.text[1:]) and not closing
            is_long = block.words >= MIN_QUOTATION_WORDS and bool(ONE_QUOTATION.fullmatch(block.text.rstrip(".")))
            is_quotation |= is_open or is_long or bool(closing and (is_introduced or closing["citation"]))
        if block.indent >= margin + MIN_INDENT:
            goes_on = not previous.is_prose and previous.indent == block.indent
            stands_out = block.is_paragraph and (block.lines > 1 or (is_indent_rare and block is not paragraphs[0]))
            is_quotation |= is_introduced or is_cited or goes_on or stands_out
        if is_quotation:
            block.is_prose = False


def _is_heading(block: _Block, max_words: int) -> bool:
    """Return whether a block is a heading, a caption, a line of a cover sheet or another short line of no sentence."""
    if MARKDOWN_HEADING.match(block.text) or CAPTION.match(block.text):
        return block.words < MIN_PARAGRAPH_WORDS
    if block.ends_sentence or block.lines > 1 or block.words > max_words:
        return False
    is_part_of_sentence = block.text[0].islower() or block.text.endswith((",", ";", ":"))
    return not is_part_of_sentence or block.words <= MAX_QUESTION_WORDS // 2


def _leave_out_cover_sheet(blocks: Sequence[_Block]) -> None:
    """Leave out the title, or all that stands before the first paragraph up to the last line of a cover sheet."""
    on_cover: list[int] = []
    for index, block in enumerate(blocks):
        is_declaration = block.words <= MAX_DECLARATION_WORDS and DECLARATION.search(block.text)
        if is_declaration or not block.is_prose or _is_heading(block, MAX_TITLE_WORDS):
            on_cover.append(index)
        elif block.is_paragraph:
            break
    else:
        return
    for index in range(on_cover[-1]) if len(on_cover) > 2 else ():
        blocks[index].is_prose = False
    for index in on_cover:
        blocks[index].is_prose = False


def _leave_out_headings(blocks: Sequence[_Block]) -> None:
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        is_question = block.text.endswith("?") and block.words <= MAX_QUESTION_WORDS and block.text[0].isupper()
        if _is_heading(block, MAX_HEADING_WORDS) or (is_question and following and following.is_paragraph):
            block.is_prose = False


def _left_out_ranges(text: str, blocks: Sequence[_Block]) -> Iterator[Range]:
    """Yield the blocks that are no prose, each with the white space after it, and the marks of lists and notes."""
    last_prose = next(block for block in reversed(blocks) if block.is_prose)
    next_note = 1
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        if not block.is_prose:
            assert following is not None
            yield 0 if block is blocks[0] else block.start, following.start
            continue
        list_mark = LIST_MARK.match(block.text)
        if list_mark:
            yield block.start, block.start + list_mark.end()
        for mark in NOTE_MARK.finditer(text, block.start, block.end):
            if mark["markdown"]:
                yield mark.span()
            elif int(mark["number"]) == next_note:
                next_note += 1
                yield mark.span("number")
        if block is last_prose:
            if following is not None:
                yield block.end, len(text)
            return


def _is_mostly_letters(text: str) -> bool:
    sample = "".join(text[:: len(text) // 2000 + 1].split())
    # Marks such as the vowels of Hindi are no letters to `isalpha`, but may be part of an identifier.
    return sum(f"a{sign}".isidentifier() and not sign.isdigit() for sign in sample) >= MIN_LETTER_FRACTION * len(sample)


def running_prose(text: str) -> Excerpt:
    """Return a text without its references, cover sheet, tables, code, headings and block quotations.

    A text without any prose stays whole, and gets the flag `no_prose`. What this returns is not cut again.
    """
    if isinstance(text, Excerpt) and text.is_prose:
        return text
    flags = flags_of(text)
    blocks = _blocks(text)
    if not blocks:
        return Excerpt.without(text, [], flags)
    _leave_out_references(blocks)
    _leave_out_quotations(blocks)
    if any(block.is_paragraph for block in blocks):  # or its short lines are a poem or a chat, and head nothing
        _leave_out_cover_sheet(blocks)
        _leave_out_headings(blocks)

    prose_length = sum(len(block.text) for block in blocks if block.is_prose)
    if prose_length:
        if 2 * prose_length < sum(len(block.text) for block in blocks):
            flags = (*flags, MOSTLY_LEFT_OUT)
        prose = Excerpt.without(text, list(_left_out_ranges(text, blocks)), flags)
        if _is_mostly_letters(prose):
            return prose
    return Excerpt.without(text, [], (*flags_of(text), NO_PROSE))


def as_judged(config: DetectorSettings, texts: Sequence[str]) -> Sequence[str]:
    """Return the part of each text that a model judges: its running prose, or else all of it."""
    # No method of the config: transformers loads a saved config and pipeline from two copies of this module.
    return list(map(running_prose, texts)) if config.prose_only else texts
