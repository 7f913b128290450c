"""Documents as rows: one for each file, whether it can be read or not."""

import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from ...errors import listed
from ...progress import progress_bar
from .document_text import READERS, UnreadableError, document_text
from .formats import ARROW_SUFFIXES
from .rows import Row

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".partial", *ARROW_SUFFIXES}
MAX_WARNINGS = 20


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def is_hidden(name: str) -> bool:
    """Word keeps a file that starts with ~$ beside each open one."""
    return any(part.startswith((".", "~$")) or part == "Thumbs.db" for part in PurePosixPath(name).parts)


def files_under(folder: Path) -> dict[str, Path]:
    """A link that leads nowhere is kept, so that it gets its row."""
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if not path.is_dir()}


def is_document(name: str) -> bool:
    """On its own, a .txt file is one text to a line."""
    return _suffix(name) in READERS.keys() - {".txt"}


def are_documents(files: Mapping[str, Path]) -> bool:
    suffixes = [_suffix(name) for name in files if not is_hidden(name)]
    return sum(suffix in READERS for suffix in suffixes) > sum(suffix in TABLE_SUFFIXES for suffix in suffixes)


def _labels(names: list[str]) -> list[str | None]:
    """The outermost folder names a document's class, unless it only wraps them all."""
    folders = [PurePosixPath(name).parent.parts for name in names]
    is_wrapped = len({own[:1] for own in folders}) == 1 and all(own[1:] for own in folders)
    return [own[is_wrapped] if own else None for own in folders]


class Documents:
    """Each is read once, and its text then waits in `spool`, so that memory does not grow with their number."""

    def __init__(self, source: str, files: Mapping[str, Path], spool: Path, encoding: str | None) -> None:
        self.source, self._spool = source, spool
        if tables := sorted(name for name in files if _suffix(name) in TABLE_SUFFIXES and not is_hidden(name)):
            logger.warning("%s is read as documents, so its tables are not read: %s.", source, listed(tables))
        # A file that is given by its own path is wanted wherever it lies, and its class is the folder that it is in.
        wanted = (name for name, path in files.items() if name == str(path) or not is_hidden(name))
        names, unread = sorted(set(wanted) - set(tables)), []
        with spool.open("w") as file, progress_bar("Reading", len(names), "document") as progress:
            for name, label in zip(names, _labels(names), strict=True):
                text, flag = "", None
                try:
                    text = document_text(files[name], name, encoding)
                except UnreadableError as error:
                    flag = error.flag
                    unread.append((name, flag, str(error)))
                if name == str(files[name]):
                    label = files[name].absolute().parent.name
                print(json.dumps([name, text, label, flag]), file=file)
                progress.update()
        for details in unread[:MAX_WARNINGS]:
            logger.warning("%s cannot be read, and is flagged %s: %s.", *details)
        if len(unread) > MAX_WARNINGS:
            logger.warning("In all, %d of %d documents cannot be read.", len(unread), len(names))

    def rows(self, text_column: str) -> Iterator[Row]:
        with self._spool.open() as file:
            for name, text, label, flag in map(json.loads, file):
                values = {"id": name, text_column: text} | ({} if label is None else {"label": label})
                yield Row(self.source, name, values, fault=flag)
