"""Compressed files, unpacked into a folder within a limit."""

import bz2
import gzip
import lzma
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from ...errors import InputError, first_line

# Tables of text shrink to about a fifth, so only a file made to fill the disk comes near this.
MAX_RATIO, ALWAYS_ALLOWED = 100, 256 << 20
MAX_MEMBERS = 100_000
MAGIC = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9](1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\0)|(?P<zst>\x28\xb5\x2f\xfd)|(?P<zip>PK\x03\x04)"
    rb"|(?P<tar>.{257}ustar(\x0000|  \0))",
    re.DOTALL,
)
SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")
DAMAGED = (BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)


def packing_of(path: Path) -> str | None:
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
    if (packing := packing_of(path)) != "zip":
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


def _members(path: Path, name: str) -> Iterator[tuple[str, IO[bytes]]]:
    if (packing := packing_of(path)) == "zip":
        with ZipFile(path) as archive:
            check_unpacked_size(sum(item.file_size for item in archive.infolist()), path, name)
            yield from ((item.filename, archive.open(item)) for item in archive.infolist() if not item.is_dir())
        return
    with _open(path, packing) as stream:
        is_tar = (match := MAGIC.match(stream.read(512))) and match.lastgroup == "tar"
    with _open(path, packing) as stream:
        if not is_tar:
            yield (path.stem if path.suffix.lower() in SUFFIXES else path.name), stream
            return
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for item in tar:
                check_unpacked_size(item.offset_data + item.size, path, name)
                if item.isfile() and (content := tar.extractfile(item)):
                    yield item.name, content


def unpack_archive(path: Path, name: str, folder: Path) -> dict[str, Path]:
    """Each file in it, by its name there. Only their suffixes reach the disk, so none can land outside `folder`."""
    files: dict[str, Path] = {}
    size = 0
    try:
        for member, content in _members(path, name):
            inner = PurePosixPath(member)
            if inner.name.startswith("._") or inner.name == ".DS_Store":  # what macOS adds
                continue
            if len(files) == MAX_MEMBERS:
                raise InputError(f"{name} holds over {MAX_MEMBERS:,} files. Split it.")
            files[member] = folder / f"{len(files)}{inner.suffix[:20]}"
            with files[member].open("wb") as file:
                while chunk := content.read(1 << 20):
                    check_unpacked_size(size := size + len(chunk), path, name)
                    file.write(chunk)
    except DAMAGED as error:
        raise InputError(f"{name} cannot be unpacked ({first_line(error)}). Unpack it, or copy it again.") from error
    return files
