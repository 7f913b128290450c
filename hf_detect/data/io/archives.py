"""Compressed files, unpacked into a folder within a limit."""

import bz2
import gzip
import logging
import lzma
import posixpath
import re
import stat
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from ...errors import InputError, explain_full_temporary_disk, first_line
from .file_names import is_hidden, unique_names

logger = logging.getLogger(__name__)

# Tables of text shrink to about a fifth, so only a file made to fill the disk comes near this.
MAX_RATIO, ALWAYS_ALLOWED = 100, 256 << 20
MAX_MEMBERS = 100_000
MAX_LINK_LENGTH, MAX_LINKS_IN_A_ROW = 4096, 40
# An empty file with this suffix stands for a link whose target is not in the archive.
BROKEN_LINK_SUFFIX = ".broken-link"
MAGIC = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9](1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\0)|(?P<zst>\x28\xb5\x2f\xfd)|(?P<zip>PK\x03\x04)"
    rb"|(?P<tar>.{257}ustar(\x0000|  \0))",
    re.DOTALL,
)
SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")
DAMAGED = (BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)


def compression_of(path: Path) -> str | None:
    """Packed bytes are never text, so they go by their content. A workbook is a zip file too."""
    with path.open("rb") as file:
        match = MAGIC.match(file.read(512))
    return match and match.lastgroup


def check_unpacked_size(size: int, path: Path, name: str) -> None:
    if size > (limit := max(ALWAYS_ALLOWED, MAX_RATIO * path.stat().st_size)):
        raise InputError(
            f"{name} unpacks to over {limit >> 20:,} MiB, which is the limit for a file of its size. "
            "If you trust it, unpack it or save it as CSV."
        )


def is_archive(path: Path) -> bool:
    if (packing := compression_of(path)) != "zip":
        return packing is not None
    try:
        with ZipFile(path) as archive:
            return not {"[Content_Types].xml", "mimetype"} & set(archive.namelist())
    except BadZipFile:
        return path.suffix.lower() != ".xlsx"


def _open(path: Path, packing: str | None) -> IO[bytes]:
    if packing == "zst":
        import pyarrow

        return pyarrow.input_stream(str(path), compression="zstd")
    openers: dict[Any, Any] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
    return openers.get(packing, open)(path, "rb")


class _Member(NamedTuple):
    """A file with its `content`, or a link with the name of its `target`."""

    name: str
    content: IO[bytes] | None = None
    target: str | None = None
    is_hard_link: bool = False


def _symbolic_link(name: str, target: str) -> _Member:
    return _Member(name, target=posixpath.join(posixpath.dirname(name), target))


def _zip_members(path: Path, name: str) -> Iterator[_Member]:
    with ZipFile(path) as archive:
        check_unpacked_size(sum(item.file_size for item in archive.infolist()), path, name)
        for item in archive.infolist():
            member = item.filename.replace("\\", "/")  # as some Windows programs write it
            if member.endswith("/"):
                continue
            with archive.open(item) as content:
                if stat.S_ISLNK(item.external_attr >> 16):
                    yield _symbolic_link(member, content.read(MAX_LINK_LENGTH).decode(errors="replace"))
                else:
                    yield _Member(member, content)


def _members(path: Path, name: str) -> Iterator[_Member]:
    if (packing := compression_of(path)) == "zip":
        yield from _zip_members(path, name)
        return
    with _open(path, packing) as stream:
        is_tar = (match := MAGIC.match(stream.read(512))) and match.lastgroup == "tar"
    with _open(path, packing) as stream:
        if not is_tar:
            yield _Member(path.stem if path.suffix.lower() in SUFFIXES else path.name, stream)
            return
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for item in tar:
                check_unpacked_size(item.offset_data + item.size, path, name)
                if item.isfile():
                    yield _Member(item.name, tar.extractfile(item))
                elif item.islnk():
                    yield _Member(item.name, target=item.linkname, is_hard_link=True)
                elif item.issym():
                    yield _symbolic_link(item.name, item.linkname)


class _Unpacker:
    """Writes members into a folder, each under its number. A link becomes a copy of the member that it leads to."""

    def __init__(self, archive: Path, name: str, folder: Path) -> None:
        self._archive, self._name, self._folder = archive, name, folder
        self._size = 0
        self._members: list[_Member] = []
        self._latest: dict[str, int] = {}
        self._hard_link_targets: dict[int, int | None] = {}

    def add(self, member: _Member) -> None:
        number = len(self._members)
        if number == MAX_MEMBERS:
            raise InputError(f"{self._name} holds over {MAX_MEMBERS:,} files. Split it.")
        self._members.append(member._replace(content=None))
        if member.content is not None:
            self._write(member.content, self._path(number))
        # A hard link means the file that had this name when the link was packed, even if a later one has it too.
        if member.is_hard_link and member.target:
            self._hard_link_targets[number] = self._latest.get(posixpath.normpath(member.target))
        self._latest[posixpath.normpath(member.name)] = number

    def finish(self) -> dict[str, Path]:
        """Write the links, whose targets may have come after them, and return every member's file."""
        paths = [self._copy_target(number) for number in range(len(self._members))]
        names = [member.name for member in self._members]
        if repeats := len(names) - len(set(names)):
            logger.warning(
                "%s repeats a name %d time(s). Repeats get a number, as in 'a (2).txt'.", self._name, repeats
            )
        return dict(zip(unique_names(names), paths, strict=True))

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}{PurePosixPath(self._members[number].name).suffix[:20]}"

    def _write(self, content: IO[bytes], path: Path) -> None:
        with path.open("wb") as file:
            while chunk := content.read(1 << 20):
                self._size += len(chunk)
                check_unpacked_size(self._size, self._archive, self._name)
                file.write(chunk)

    def _follow_links(self, number: int) -> int | None:
        """Return the member that holds this one's content. No link is followed out of the archive."""
        for _ in range(MAX_LINKS_IN_A_ROW):
            target = self._members[number].target
            if target is None:
                return number
            following = self._hard_link_targets.get(number, self._latest.get(posixpath.normpath(target)))
            if following is None:
                break
            number = following
        return None

    def _copy_target(self, number: int) -> Path:
        path, target = self._path(number), self._follow_links(number)
        if target is None:
            path = self._folder / f"{number}{BROKEN_LINK_SUFFIX}"
            path.touch()
        elif target != number:
            with self._path(target).open("rb") as content:
                self._write(content, path)
        return path


def unpack_archive(path: Path, name: str, folder: Path) -> dict[str, Path]:
    """Unpack all but the system's files, and return each one's path by its name in the archive, made unique.

    Only the suffixes of those names reach the disk, so no file can land outside `folder`.
    """
    unpacker = _Unpacker(path, name, folder)
    try:
        with explain_full_temporary_disk():
            for member in _members(path, name):
                if not is_hidden(member.name):
                    unpacker.add(member)
            return unpacker.finish()
    except InputError:
        raise
    except DAMAGED as error:
        raise InputError(f"{name} cannot be unpacked ({first_line(error)}). Unpack it, or copy it again.") from error
