"""Reading documents as rows: one for each file, whether it can be read or not."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from ...errors import InputError, quoted_list
from ...model.excerpts import HIDDEN_TEXT, PARTLY_READ
from ...utils.progress import progress_bar
from .document_text import READERS, UNREAD_SUFFIXES, read_document
from .file_names import is_hidden
from .formats import ARROW_SUFFIXES
from .readers.content import Content
from .readers.limits import UnreadableError
from .rows import Row

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".partial", *ARROW_SUFFIXES}
DOCUMENT_SUFFIXES = READERS.keys() | UNREAD_SUFFIXES
MAX_WARNINGS = 20
NOTE_REASONS = {HIDDEN_TEXT: "it has hidden text, which is left out", PARTLY_READ: "a part of it is not read"}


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
    """Return whether a file given alone is read as a document. A .txt file is not: it has one text on each line."""
    return _suffix(name) in DOCUMENT_SUFFIXES - {".txt"}


def are_documents(files: Mapping[str, Path]) -> bool:
    """Return whether more of these files are documents, .txt files included, than are tables."""
    suffixes = [_suffix(name) for name in files]
    documents = sum(suffix in DOCUMENT_SUFFIXES for suffix in suffixes)
    return documents > sum(suffix in TABLE_SUFFIXES for suffix in suffixes)


def _labels_from_folders(names: list[str]) -> list[str | None]:
    """Return each document's class: its outermost folder, or the next one if a single folder wraps all the others."""
    folder_paths = [tuple(part for part in name.split("/")[:-1] if part not in ("", ".", "..")) for name in names]
    outermost = {folders[:1] for folders in folder_paths}
    is_wrapped = len(outermost) == 1 and all(len(folders) > 1 for folders in folder_paths)
    depth = 1 if is_wrapped else 0
    return [folders[depth] if folders else None for folders in folder_paths]


class Documents:
    """The texts of several documents. Each is extracted once and kept on disk, so memory does not grow with them.

    Args:
        source: What messages call the documents together.
        files: Each document's path by its name, which becomes its id.
        spool: The temporary file in which to keep the texts.
        given_by_path: Whether the user listed the files. They then keep their order, and each has the class of the
            folder that it is in. Otherwise they are sorted by name.
    """

    def __init__(
        self, source: str, files: Mapping[str, Path], spool: Path, encoding: str | None, given_by_path: bool = False
    ) -> None:
        self.source = source
        self._spool = spool
        tables = sorted(name for name in files if _suffix(name) in TABLE_SUFFIXES)
        if tables:
            logger.warning("%s is read as documents, so its tables are not read: %s.", source, quoted_list(tables))
        labels: Sequence[str | None]
        if given_by_path:
            names = list(files)
            labels = [path.absolute().parent.name for path in files.values()]
        else:
            names = sorted(files.keys() - set(tables))
            labels = _labels_from_folders(names)
        self._extract(files, dict(zip(names, labels, strict=True)), encoding)

    def _extract(self, files: Mapping[str, Path], labels: Mapping[str, str | None], encoding: str | None) -> None:
        """Write the text of each document in `labels` to the spool, and warn of those that are flagged."""
        unreadable = []
        noted = []
        with self._spool.open("w") as file, progress_bar("Reading", len(labels), "document") as progress:
            for name, label in labels.items():
                try:
                    content = read_document(files[name], name, encoding)
                    flag = None
                except UnreadableError as error:
                    content = Content("")
                    flag = error.flag
                    unreadable.append((name, flag, str(error)))
                if content.notes:
                    noted.append((name, content.notes))
                print(json.dumps([name, content.text, label, flag, content.notes]), file=file)
                progress.update()
        for name, flag, reason in unreadable[:MAX_WARNINGS]:
            logger.warning("%s cannot be read, and is flagged %s: %s.", name, flag, reason)
        if len(unreadable) > MAX_WARNINGS:
            logger.warning("In all, %d of %d documents cannot be read.", len(unreadable), len(labels))
        for name, notes in noted[:MAX_WARNINGS]:
            for note in notes:
                logger.warning("%s is flagged %s: %s.", name, note, NOTE_REASONS[note])
        if len(noted) > MAX_WARNINGS:
            logger.warning("In all, %d of %d documents have hidden text or are partly read.", len(noted), len(labels))

    def rows(self, text_column: str) -> Iterator[Row]:
        """Yield a row for each document, with its name as `id`, its text, and its class as `label` if it has one."""
        with self._spool.open() as file:
            for line in file:
                name, text, label, flag, notes = json.loads(line)
                values = {"id": name, text_column: text}
                if label is not None:
                    values["label"] = label
                yield Row(self.source, name, values, fault=flag, notes=tuple(notes))
