"""A loaded model's files as values in memory, which is how a `Detector` is pickled and pushed."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from ..errors import InputError, explain_full_temporary_disk
from ..output.model_files import model_files
from .ensemble import Ensemble, load_models
from .model_folders import file_stamps, trust_remote_code_of
from .runtimes.base import Device, check_device
from .scorer import DTYPES, Scorer

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1

# The content of each of a model's files, by its name.
Files = dict[str, bytes]


class PortableModel(TypedDict):
    """All that another machine needs to load a detector. It holds only built-in types, since users may store it.

    Attributes:
        members: The files of each model: one, or several for an ensemble.
        device: The device that was asked for, if any.
        dtype: The precision that the model computed in, so that every machine gives the same scores.
    """

    format_version: int
    members: list[Files]
    device: str | int | None
    dtype: str


def _members(scorer: Scorer) -> Sequence[Scorer]:
    return scorer.members if isinstance(scorer, Ensemble) else [scorer]


def _read_files(member: Scorer, working_folder: Path) -> Files:
    """Return the files that a model was loaded from, or raise an `InputError` if they are no longer those."""
    folder = working_folder / member.folder
    try:
        files = {name: (folder / name).read_bytes() for name in model_files(folder)}
        is_as_loaded = file_stamps(folder) == member.stamp  # only now, so that a change during the reading shows too
    except FileNotFoundError:
        is_as_loaded = False
    if not is_as_loaded:
        raise InputError(f"{member.folder} has changed since this detector was loaded from it. Load it again.")
    return files


def to_portable(scorer: Scorer, device: Device, working_folder: Path) -> PortableModel:
    """Read a scorer's files. Its results and its records of texts are not among them.

    Args:
        working_folder: The working directory at the time of loading, from which relative folders start.
    """
    members = _members(scorer)
    precisions = {member.precision for member in members}
    has_one_dtype = len(precisions) == 1 and scorer.precision in DTYPES
    return PortableModel(
        format_version=FORMAT_VERSION,
        members=[_read_files(member, working_folder) for member in members],
        device=device if device is None or isinstance(device, int) else str(device),
        dtype=scorer.precision if has_one_dtype else "auto",
    )


def write_files(files: Files, folder: Path) -> None:
    """Write a model's files into a new temporary folder."""
    with explain_full_temporary_disk():
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)


def load_portable(model: PortableModel, folder: Path) -> Scorer:
    """Write the files into the empty `folder` and load them, on the default device if this machine lacks theirs."""
    device = model["device"]
    try:
        check_device(device)
    except InputError:
        logger.warning("This machine has no device %r, so the detector runs on its default one.", device)
        device = None
    folders = [folder / f"model-{number}" for number in range(1, len(model["members"]) + 1)]
    for files, member_folder in zip(model["members"], folders, strict=True):
        write_files(files, member_folder)
    trust_remote_code_of(folders)  # whoever pickled the model had trusted its code, and a pickle can run any
    return load_models(folders, device, model["dtype"])
