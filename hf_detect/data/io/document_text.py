"""Extracting the text of one document, as a person who opens it would see it."""

import re
from collections.abc import Callable
from pathlib import Path
from zipfile import ZipFile

from ...errors import InputError, first_line, missing_extra
from ...model.texts import MAX_TEXT_LENGTH
from .archives import BROKEN_LINK_SUFFIX
from .page_layout import running_text
from .text_files import TextFile

MAX_BYTES = 256 << 20
# Markup is parsed in one piece, into some tens of times its size.
MAX_MARKUP_BYTES = 32 << 20
MAX_PAGES = 2000
# A scanned page may still have a number, or a scanner's stamp.
MIN_PAGE_CHARACTERS = 50
ENCRYPTED_OFFICE = b"\xd0\xcf\x11\xe0"
# LibreOffice saves a page's header and footer as these divs.
NOT_SHOWN = "//head|//script|//style|//template|//noscript|//body//*[@hidden]|//div[@title='header' or @title='footer']"
# Comments and deleted text in an .odt file.
NOT_THE_AUTHORS = "descendant::office:annotation|descendant::text:tracked-changes"
OUTER_PARAGRAPHS = "(descendant::text:p|descendant::text:h)[not(ancestor::text:p or ancestor::text:h)]"


class UnreadableError(InputError):
    """A document cannot be read. `flag` is the reason in one word, such as `locked`, for its prediction."""

    def __init__(self, flag: str, reason: str) -> None:
        super().__init__(reason)
        self.flag = flag


def _check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise UnreadableError("too_large", f"it has over {limit:,} {unit}")


def _locked_error() -> UnreadableError:
    return UnreadableError("locked", "it needs a password")


def _read_plain(path: Path, name: str, encoding: str | None) -> str:
    _check_limit(path.stat().st_size, MAX_MARKUP_BYTES, "bytes")
    return "".join(TextFile(path, name, encoding).lines())


def _visible_text(html: str) -> str:
    """Return the text that a browser would show, with a line break between blocks.

    Libraries for this put a space after each tag, which splits a word whose letters differ in style.
    """
    from lxml.html import HTMLParser, defs, document_fromstring

    # The added tag keeps an empty document from being an error.
    tree = document_fromstring(html.encode() + b"<p>", HTMLParser(encoding="utf-8", huge_tree=True))
    for element in tree.xpath(NOT_SHOWN):
        element.drop_tree()
    block_tags = (defs.block_tags - {"del", "ins"}) | {"br", "section", "article", "header", "footer", "figcaption"}
    for element in tree.iter(*block_tags):
        element.text = "\n" + (element.text or "")
        element.tail = "\n" + (element.tail or "")
    return re.sub(r"\s{2,}", lambda gap: "\n" if "\n" in gap[0] else " ", tree.text_content())


def _read_html(path: Path, name: str, encoding: str | None) -> str:
    return _visible_text(_read_plain(path, name, encoding))


def _read_markdown(path: Path, name: str, encoding: str | None) -> str:
    from .markdown import markdown_to_html

    return _visible_text(markdown_to_html(_read_plain(path, name, encoding)))


def _check_package(archive: ZipFile) -> None:
    """Raise an `UnreadableError` if a .docx or .odt file unpacks to more than the limits."""
    sizes = {info.filename: info.file_size for info in archive.infolist()}
    _check_limit(sum(sizes.values()), MAX_BYTES, "bytes once unpacked")
    markup = sum(size for name, size in sizes.items() if name.endswith((".xml", ".rels")))
    _check_limit(markup, MAX_MARKUP_BYTES, "bytes of markup")


def _read_docx(path: Path, _name: str, _encoding: str | None) -> str:
    import mammoth

    with path.open("rb") as file:
        if file.read(4) == ENCRYPTED_OFFICE:
            raise UnreadableError("locked", "it needs a password, or is an old .doc file")
        with ZipFile(file) as archive:
            _check_package(archive)
        # mammoth's raw text would join the words around a line break.
        html = mammoth.convert_to_html(file, convert_image=lambda _image: [], include_embedded_style_map=False)
    return _visible_text(html.value)


def _read_odt(path: Path, _name: str, _encoding: str | None) -> str:
    from odfdo import Document

    with ZipFile(path) as archive:
        _check_package(archive)
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise _locked_error()
    body = Document(path).body
    for element in body.get_elements(NOT_THE_AUTHORS):
        element.delete()
    return "\n\n".join(paragraph.inner_text for paragraph in body.get_elements(OUTER_PARAGRAPHS))


def _read_pdf(path: Path, _name: str, _encoding: str | None) -> str:
    import pypdfium2 as pdfium

    try:
        document = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise _locked_error() from error
        raise
    pages = []
    scanned_pages = 0
    characters = 0
    with document:
        _check_limit(len(document), MAX_PAGES, "pages")
        for page in document:
            text = page.get_textpage().get_text_bounded()
            pages.append(text)
            characters += len(text)
            _check_limit(characters, MAX_TEXT_LENGTH, "characters")
            if len(text.strip()) < MIN_PAGE_CHARACTERS and any(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])):
                scanned_pages += 1
            page.close()
    if scanned_pages >= len(pages) / 2:
        raise UnreadableError("scanned", f"{scanned_pages} of its {len(pages)} pages are pictures; run it through OCR")
    return running_text(pages)


# Each takes the path, the name for messages, and the encoding if one was given.
READERS: dict[str, Callable[[Path, str, str | None], str]] = {
    ".txt": _read_plain,
    ".md": _read_markdown,
    ".html": _read_html,
    ".htm": _read_html,
    ".docx": _read_docx,
    ".odt": _read_odt,
    ".pdf": _read_pdf,
}


def document_text(path: Path, name: str, encoding: str | None = None) -> str:
    """Return the text of a document, whose format is known by its suffix. `name` is what messages call it.

    Raises:
        UnreadableError: If it is broken, locked, scanned, too large or in an unsupported format.
    """
    if path.suffix == BROKEN_LINK_SUFFIX:
        raise UnreadableError("broken", "it is a link, and leads to no file in the archive")
    read = READERS.get(path.suffix.lower())
    if read is None:
        raise UnreadableError("unsupported", "it is not a .txt, .md, .html, .docx, .odt or .pdf file")
    try:
        if not path.is_file():
            raise UnreadableError("broken", "it is no regular file")
        _check_limit(path.stat().st_size, MAX_BYTES, "bytes")
        text = read(path, name, encoding)
    except ImportError as error:
        raise missing_extra(f"Reading {name}", "documents") from error
    except UnreadableError:
        raise
    except Exception as error:  # a damaged document fails in many ways
        raise UnreadableError("broken", first_line(error).removeprefix(f"{name}: ").rstrip(".")) from error
    _check_limit(len(text), MAX_TEXT_LENGTH, "characters")
    return text.strip()
