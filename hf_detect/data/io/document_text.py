"""Extracting the text of one document, as a person who opens it would see it.

The readers need the `documents` extra, so each is imported when it is first used.
"""

from collections.abc import Callable
from pathlib import Path

from ...errors import first_line, missing_extra
from ...model.texts import MAX_TEXT_LENGTH
from .archives import BROKEN_LINK_SUFFIX
from .readers.content import Content
from .readers.limits import MAX_BYTES, MAX_MARKUP_BYTES, UnreadableError, check_limit
from .text_files import TextFile

# Word processors' formats that are not read. Such a file is a document all the same, and its row says so.
UNREAD_SUFFIXES = {".rtf", ".doc", ".pages"}


def _source(path: Path, name: str, encoding: str | None) -> str:
    check_limit(path.stat().st_size, MAX_MARKUP_BYTES, "bytes")
    return "".join(TextFile(path, name, encoding).lines())


def _read_plain(path: Path, name: str, encoding: str | None) -> Content:
    return Content(_source(path, name, encoding).strip())


def _read_html(path: Path, name: str, encoding: str | None) -> Content:
    from .readers.html import declared_encoding, read_html

    return read_html(_source(path, name, encoding or declared_encoding(path)))


def _read_markdown(path: Path, name: str, encoding: str | None) -> Content:
    from .readers.html import read_html
    from .readers.markdown import markdown_to_html

    return read_html(markdown_to_html(_source(path, name, encoding)))


def _read_docx(path: Path, _name: str, _encoding: str | None) -> Content:
    from .readers.docx import read_docx

    return read_docx(path)


def _read_odt(path: Path, _name: str, _encoding: str | None) -> Content:
    from .readers.odt import read_odt

    return read_odt(path)


def _read_pdf(path: Path, _name: str, _encoding: str | None) -> Content:
    from .readers.pdf.document import read_pdf

    return read_pdf(path)


# Each takes the path, the name for messages, and the encoding if one was given.
READERS: dict[str, Callable[[Path, str, str | None], Content]] = {
    ".txt": _read_plain,
    ".md": _read_markdown,
    ".html": _read_html,
    ".htm": _read_html,
    ".docx": _read_docx,
    ".odt": _read_odt,
    ".pdf": _read_pdf,
}


def read_document(path: Path, name: str, encoding: str | None = None) -> Content:
    """Return the text and the flags of a document, whose format is known by its suffix. Messages call it `name`.

    Raises:
        UnreadableError: If it is broken, locked, scanned, too large or in an unsupported format.
    """
    if path.suffix == BROKEN_LINK_SUFFIX:
        raise UnreadableError("broken", "it is a link, and leads to no file in the archive")
    read = READERS.get(path.suffix.lower())
    if read is None:
        reason = "it is not a .txt, .md, .html, .docx, .odt or .pdf file; save it as .docx or .pdf"
        raise UnreadableError("unsupported", reason)
    try:
        if not path.is_file():
            raise UnreadableError("broken", "it is no regular file")
        check_limit(path.stat().st_size, MAX_BYTES, "bytes")
        content = read(path, name, encoding)
    except ImportError as error:
        raise missing_extra(f"Reading {name}", "documents") from error
    except UnreadableError:
        raise
    except Exception as error:  # a damaged document fails in many ways
        raise UnreadableError("broken", first_line(error).removeprefix(f"{name}: ").rstrip(".")) from error
    check_limit(len(content.text), MAX_TEXT_LENGTH, "characters")
    return content
