"""Documents as rows: one for each file, whether it can be read or not."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from ...errors import InputError, quoted_list
from ...utils.progress import progress_bar
from .document_text import READERS, UnreadableError, document_text
from .file_names import is_hidden
from .formats import ARROW_SUFFIXES
from .rows import Row

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".partial", *ARROW_SUFFIXES}
MAX_WARNINGS = 20


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"The folder {error.filename} cannot be read ({error.strerror}). Mend that, or move it out.")


def files_under(folder: Path) -> dict[str, Path]:
    """Return all but the system's files, by their paths in the folder. A link that leads nowhere is among them."""
    files = {}
    walked = [folder.resolve()]

    def should_walk(path: Path) -> bool:
        """Follow a link to a folder, unless that would read files twice or go in a circle."""
        if not path.is_symlink():
            return True
        target = path.resolve()
        if any(target.is_relative_to(other) or other.is_relative_to(target) for other in walked):
            return False
        walked.append(target)
        return True

    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        folders[:] = [name for name in sorted(folders) if not is_hidden(name) and should_walk(Path(parent, name))]
        paths = (Path(parent, name) for name in names if not is_hidden(name))
        files.update({path.relative_to(folder).as_posix(): path for path in paths})
    return files


def is_document(name: str) -> bool:
    """On its own, a .txt file is one text to a line."""
    return _suffix(name) in READERS.keys() - {".txt"}


def are_documents(files: Mapping[str, Path]) -> bool:
    suffixes = [_suffix(name) for name in files]
    return sum(suffix in READERS for suffix in suffixes) > sum(suffix in TABLE_SUFFIXES for suffix in suffixes)


def _labels(names: list[str]) -> list[str | None]:
    """The outermost folder names a document's class, unless it only wraps them all."""
    folders = [tuple(part for part in name.split("/")[:-1] if part not in ("", ".", "..")) for name in names]
    is_wrapped = len({own[:1] for own in folders}) == 1 and all(own[1:] for own in folders)
    return [own[is_wrapped] if own else None for own in folders]


class Documents:
    """Each is read once, and its text then waits in `spool`, so that memory does not grow with their number."""

    def __init__(
        self, source: str, files: Mapping[str, Path], spool: Path, encoding: str | None, given_by_path: bool = False
    ) -> None:
        """Files that are `given_by_path` keep their order, and each has the class of the folder that it is in."""
        self.source, self._spool = source, spool
        if tables := sorted(name for name in files if _suffix(name) in TABLE_SUFFIXES):
            logger.warning("%s is read as documents, so its tables are not read: %s.", source, quoted_list(tables))
        names = list(files) if given_by_path else sorted(files.keys() - set(tables))
        unread = []
        with spool.open("w") as file, progress_bar("Reading", len(names), "document") as progress:
            for name, label in zip(names, _labels(names), strict=True):
                text, flag = "", None
                try:
                    text = document_text(files[name], name, encoding)
                except UnreadableError as error:
                    flag = error.flag
                    unread.append((name, flag, str(error)))
                if given_by_path:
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
