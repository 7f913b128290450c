"""Unpacking archives and compressed files into a folder, with limits on their size and number of members."""

import bz2
import gzip
import logging
import lzma
import posixpath
import re
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from ...errors import InputError, explain_full_temporary_disk, first_line
from .file_names import is_hidden, unique_names

logger = logging.getLogger(__name__)

# Tables of text shrink to about a fifth, so only a file made to fill the disk comes near this.
MAX_RATIO = 100
ALWAYS_ALLOWED = 256 << 20
MAX_MEMBERS = 100_000
MAX_LINK_LENGTH = 4096
MAX_LINKS_IN_A_ROW = 40
# An empty file with this suffix stands for a link whose target is not in the archive.
BROKEN_LINK_SUFFIX = ".broken-link"
MAGIC = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9](1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\0)|(?P<zst>\x28\xb5\x2f\xfd)|(?P<zip>PK\x03\x04)"
    rb"|(?P<tar>.{257}ustar(\x0000|  \0))",
    re.DOTALL,
)
SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")
DAMAGED = (BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)
OPENERS: dict[str | None, Callable[[Path, str], Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
# One of these members shows that a zip file is an Office or OpenDocument file.
OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}


def compression_of(path: Path) -> str | None:
    """Return "gz", "bz2", "xz", "zst", "zip" or "tar" by the file's first bytes, or `None`. A workbook is "zip" too."""
    with path.open("rb") as file:
        return _compression_of_stream(file)


def _compression_of_stream(stream: IO[bytes]) -> str | None:
    match = MAGIC.match(stream.read(512))
    return match.lastgroup if match else None


def check_unpacked_size(size: int, path: Path, name: str) -> None:
    """Raise an `InputError` if `size` bytes are more than the file at `path` may unpack to."""
    limit = max(ALWAYS_ALLOWED, MAX_RATIO * path.stat().st_size)
    if size > limit:
        raise InputError(
            f"{name} unpacks to over {limit >> 20:,} MiB, which is the limit for a file of its size. "
            "If you trust it, unpack it or save it as CSV."
        )


def is_archive(path: Path) -> bool:
    """Return whether a file is an archive or is compressed. A workbook or document that is a zip file is neither."""
    compression = compression_of(path)
    if compression != "zip":
        return compression is not None
    try:
        with ZipFile(path) as archive:
            return OFFICE_MEMBERS.isdisjoint(archive.namelist())
    except BadZipFile:
        return path.suffix.lower() != ".xlsx"


def _open_decompressed(path: Path, compression: str | None) -> IO[bytes]:
    if compression == "zst":
        import pyarrow

        return pyarrow.input_stream(str(path), compression="zstd")
    return OPENERS.get(compression, open)(path, "rb")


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
        check_unpacked_size(sum(info.file_size for info in archive.infolist()), path, name)
        for info in archive.infolist():
            member_name = info.filename.replace("\\", "/")  # as some Windows programs write it
            if member_name.endswith("/"):
                continue
            with archive.open(info) as content:
                if stat.S_ISLNK(info.external_attr >> 16):
                    yield _symbolic_link(member_name, content.read(MAX_LINK_LENGTH).decode(errors="replace"))
                else:
                    yield _Member(member_name, content)


def _tar_members(stream: IO[bytes], path: Path, name: str) -> Iterator[_Member]:
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        for info in tar:
            check_unpacked_size(info.offset_data + info.size, path, name)
            if info.isfile():
                yield _Member(info.name, tar.extractfile(info))
            elif info.islnk():
                yield _Member(info.name, target=info.linkname, is_hard_link=True)
            elif info.issym():
                yield _symbolic_link(info.name, info.linkname)


def _members(path: Path, name: str) -> Iterator[_Member]:
    """Yield an archive's files and links, or the one file that was compressed. Read each before asking for the next."""
    compression = compression_of(path)
    if compression == "zip":
        yield from _zip_members(path, name)
        return
    with _open_decompressed(path, compression) as stream:
        is_tar = _compression_of_stream(stream) == "tar"
    with _open_decompressed(path, compression) as stream:
        if is_tar:
            yield from _tar_members(stream, path, name)
        else:
            yield _Member(path.stem if path.suffix.lower() in SUFFIXES else path.name, stream)


class _Unpacker:
    """Writes members into a folder, each under its number. A link becomes a copy of the member that it leads to."""

    def __init__(self, archive: Path, name: str, folder: Path) -> None:
        self._archive = archive
        self._name = name
        self._folder = folder
        self._size = 0
        self._members: list[_Member] = []
        self._latest: dict[str, int] = {}  # for each name, the number of the last member that has it
        self._hard_link_targets: dict[int, int | None] = {}

    def add(self, member: _Member) -> None:
        """Write a file's content, or keep a link for `finish`."""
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
        repeats = len(names) - len(set(names))
        if repeats:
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
        """Return the number of the member with this one's content, or `None` if a link leaves the archive or loops."""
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
        """Return a member's file. For a link, first write it: a copy of the target, or an empty file without one."""
        path = self._path(number)
        target = self._follow_links(number)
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
