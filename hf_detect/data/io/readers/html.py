"""Reading an HTML page as a browser shows it. Needs the `documents` extra."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import webencodings
from cssselect2 import ElementWrapper
from lxml.etree import XPath
from lxml.etree import _Element as Element
from lxml.html import HTMLParser, document_fromstring

from ..text_files import SAMPLE_BYTES
from .content import NOTE_MARK, Content, Omissions, Paragraph, ParagraphBuilder, content_of, table
from .css import StyleSheets, wrapped
from .html_styles import Look, look_of
from .visibility import Visibility

CHARSET = re.compile(rb"""<(?:meta|\?xml)\s[^<>]{0,200}?(?:charset|encoding)\s*=\s*["']?\s*([\w-]+)""", re.IGNORECASE)
CHARSET_BYTES = 4096
PICTURES = {"img", "svg", "canvas"}
# What is not shown as text, controls, deleted text, and the reading aids above East Asian text.
SKIPPED = PICTURES | {
    *("head", "title", "script", "style", "template", "noscript", "iframe", "object", "audio", "video", "annotation"),
    *("button", "select", "datalist", "dialog", "del", "rt", "rp"),
}
ROLES_BESIDE_BODY = {"navigation", "banner", "contentinfo", "doc-footnote", "doc-endnote", "doc-endnotes"}
# The ids and classes that LibreOffice, Word, Pandoc and MediaWiki give to notes.
NOTE_NAME = re.compile(r"sd(?:foot|end)note\d+|(?:ftn|edn)\d+|(?:foot|end)notes?|mw-references-wrap")
MAX_SKIP_LINK_LENGTH = 40
# A link as long as a paragraph is no navigation.
UNLINKED_TEXT = XPath(".//text()[not(ancestor::a and string-length() < 100 or parent::script or parent::style)]")
END_TAGS = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)


def _code_page(page: bytes) -> str | None:
    """Return the encoding that a page declares, unless its bytes are Unicode: editors leave old declarations in."""
    declaration = CHARSET.search(page[:CHARSET_BYTES])
    encoding = webencodings.lookup(declaration[1].decode()) if declaration else None
    if encoding is None or encoding.name.startswith("utf"):
        return None
    is_utf_8 = not page.isascii() and "\ufffd" not in page.decode(errors="replace")[:-1]
    return None if is_utf_8 else str(encoding.codec_info.name)


def declared_encoding(path: Path) -> str | None:
    """Return the code page that an HTML file declares, or `None` if its encoding must be detected."""
    with path.open("rb") as file:
        return _code_page(file.read(SAMPLE_BYTES))


def decoded(page: bytes, encoding: str | None = None) -> str:
    """Return an embedded page's source, going by its byte order mark, the given encoding or its own declaration."""
    code_page = None if encoding else _code_page(page)
    if code_page:
        return page.decode(code_page, errors="replace")
    return str(webencodings.decode(page, webencodings.lookup(encoding or "") or webencodings.UTF8)[0])


@dataclass
class _Open:
    """An element whose content is being read. `paragraphs` and `rows` are where that content goes."""

    element: ElementWrapper
    children: Iterator[ElementWrapper]
    look: Look
    block: Look
    paragraphs: list[Paragraph]
    rows: list[list[list[Paragraph]]] | None = None
    is_in_main: bool = False


def _is_main(element: Element) -> bool:
    return element.tag in ("main", "article") or element.get("role") == "main"


def _is_skipped_link(element: Element, look: Look) -> bool:
    """Return whether an element is a note's mark, or a link that lets a screen reader jump ahead."""
    if element.tag != "a" or not element.get("href", "").startswith("#"):
        return False
    text = element.text_content().strip()
    if look.seen() is not Visibility.VISIBLE:
        return len(text) <= MAX_SKIP_LINK_LENGTH
    is_raised = look.is_raised or element.find(".//sup") is not None
    return bool(NOTE_MARK.fullmatch(text)) and (is_raised or element.get("href").startswith(("#_ftn", "#_edn", "#fn")))


class _Reader:
    """Reads one page, in order. It keeps its own stack, since tags that are never closed nest very deeply."""

    def __init__(self, root: Element, omissions: Omissions) -> None:
        self.root = root
        self.omissions = omissions
        self.builder = ParagraphBuilder(omissions)
        self.sheets = StyleSheets(root)
        self.has_main = any(map(_is_main, root.iter()))

    def read(self) -> list[Paragraph]:
        """Return the page's paragraphs."""
        root = wrapped(self.root)
        page = _Open(root, iter([root]), Look(), Look(), [])
        stack = [page]
        while stack:
            current = stack[-1]
            child = next(current.children, None)
            if child is None:
                stack.pop()
                if stack:
                    self._close(current, stack[-1])
            elif opened := self._open(child, current):
                stack.append(opened)
            else:
                self._add(child.etree_element.tail, current.look)
        self._end_paragraph(page)
        return page.paragraphs

    def _is_beside_body(self, element: Element, is_in_main: bool) -> bool:
        """Return whether an element is navigation, a note, or a header, footer or sidebar of the whole page."""
        if element.tag == "nav" or element.get("role") in ROLES_BESIDE_BODY:
            return True
        # LibreOffice saves a page's header and footer as such divs.
        if element.tag == "div" and element.get("title") in ("header", "footer"):
            return True
        if element.tag in ("header", "footer", "aside") and not is_in_main:
            return self.has_main or element.tag == "footer"
        return any(map(NOTE_NAME.fullmatch, [element.get("id", ""), *element.get("class", "").split()]))

    def _open(self, wrapper: ElementWrapper, outer: _Open) -> _Open | None:
        """Start reading an element, or return `None` if its content is left out."""
        element = wrapper.etree_element
        if element.tag in SKIPPED and not (element.tag == "dialog" and "open" in element.attrib):
            self.omissions.has_pictures |= element.tag in PICTURES
            if element.tag in ("svg", "button", "object", "select", "del"):
                self.omissions.drop_note(" ".join(UNLINKED_TEXT(element)))
            return None
        look = look_of(element, self.sheets.declared(wrapper), outer.look)
        if _is_skipped_link(element, look):
            return None
        if look.is_block and not look.is_collapsed:
            self._end_paragraph(outer)
        if self._is_beside_body(element, outer.is_in_main):
            self.omissions.drop_note(" ".join(UNLINKED_TEXT(element)))
            return None
        if element.tag == "br":
            self.builder.add("" if look.is_collapsed else "\n")
        self._add(element.text, look)
        is_in_main = outer.is_in_main or _is_main(element)
        block = look if look.is_block else outer.block
        opened = _Open(wrapper, wrapper.iter_children(), look, block, outer.paragraphs, outer.rows, is_in_main)
        if element.tag == "table":
            opened.rows = []
        elif element.tag == "tr" and opened.rows is not None:
            opened.rows.append([])
        elif element.tag in ("td", "th") and opened.rows:
            opened.paragraphs = []
            opened.rows[-1].append(opened.paragraphs)
        return opened

    def _close(self, opened: _Open, outer: _Open) -> None:
        element = opened.element.etree_element
        if not opened.look.is_collapsed and (opened.look.is_block or opened.paragraphs is not outer.paragraphs):
            self._end_paragraph(opened)
        if element.tag == "table":
            outer.paragraphs.extend(table(opened.rows or []))
        self._add(element.tail, outer.look)

    def _add(self, text: str | None, look: Look) -> None:
        if text:
            self.builder.add(text if look.keeps_lines else text.replace("\n", " "), look.seen(), look.is_raised)

    def _end_paragraph(self, opened: _Open) -> None:
        opened.paragraphs.extend(self.builder.finish(opened.block.kind, opened.block.indent))


def html_paragraphs(source: str, omissions: Omissions) -> list[Paragraph]:
    """Return the paragraphs of a page, and record what is left out."""
    parser = HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    # The parser drops what follows these tags, which a browser shows. The added tag lets an empty page be parsed.
    root = document_fromstring(END_TAGS.sub("", source).encode() + b"<p>", parser)
    # It also stops where tags nest too deeply.
    omissions.has_unread_part |= any(error.level_name == "FATAL" for error in parser.error_log)
    return _Reader(root, omissions).read()


def read_html(source: str) -> Content:
    """Return the content of a page."""
    omissions = Omissions()
    return content_of(html_paragraphs(source, omissions), omissions)
