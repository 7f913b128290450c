"""The fingerprint of a training run, which says whether an interrupted run is the one that is being started."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from ..errors import InputError, check_format_version, quoted_list
from .atomic import read_json_object, write_json
from .model_files import FINGERPRINT_FILE

FORMAT_VERSION = 1
# The digest of the source code of a subclass of the trainer.
TRAINER_SOURCE = "trainer source"
# Stored fingerprints may have a digest of its bytecode instead.
TRAINER_BYTECODE = "trainer code"


def _changed(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return the keys whose values differ. A key that is new since the earlier run does not count."""
    return [key for key, value in earlier.items() if now.get(key) != value]


@dataclass(frozen=True)
class Fingerprint:
    """What a run was trained on and how, as JSON values. Each checkpoint stores one, and so does a run with folds.

    Attributes:
        run: What must match for any resume.
        settings: What must match too when nobody asked to resume. It is empty if it was not recorded.
    """

    run: dict[str, Any]
    settings: dict[str, Any]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Return the fingerprint in a stored JSON object."""
        settings = dict(stored.get("settings", {}))
        if TRAINER_BYTECODE in settings:
            # Only the digests of no code at all can be told to be the same.
            bytecode = settings.pop(TRAINER_BYTECODE)
            settings[TRAINER_SOURCE] = sha256().hexdigest() if bytecode == sha256(b"[]").hexdigest() else bytecode
        return cls(stored.get("run", {}), settings)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the fingerprint of a checkpoint, or of a run with folds."""
        path = folder / FINGERPRINT_FILE
        stored = read_json_object(path)
        check_format_version(folder, stored.get("format_version", 0), FORMAT_VERSION)
        if "run" not in stored:
            raise InputError(f"{path} is damaged. Copy it again, or choose another --output_dir.")
        return cls.from_dict(stored)

    def write(self, folder: Path, is_last: bool = False) -> None:
        """Store the fingerprint in a folder. `is_last` marks the checkpoint of a run's last step."""
        write_json(folder / FINGERPRINT_FILE, {"format_version": FORMAT_VERSION, **asdict(self), "is_last": is_last})

    def check_requested_resume(self, folder: Path) -> None:
        """Refuse to resume from `folder` on other rows or with other main settings."""
        changed = _changed(self.read(folder).run, self.run)
        if changed:
            raise InputError(
                f"{folder} was trained with other {quoted_list(changed)}. Resume with the same, or start anew."
            )

    def check_automatic_resume(self, folder: Path, earlier: "Fingerprint") -> None:
        """Refuse to take over the interrupted run in `folder`, unless it recorded the very same settings."""
        changed = dict.fromkeys(_changed(earlier.run, self.run) + _changed(earlier.settings, self.settings))
        if list(changed) == [TRAINER_SOURCE]:
            fix = " by a trainer whose code may have changed. Give resume_from_checkpoint='last'"
        elif changed:
            fix = f" with other {quoted_list(changed)}. Give the same"
        elif not earlier.settings:
            fix = ". Add --resume_from_checkpoint last"
        else:
            return
        raise InputError(
            f"{folder} holds an interrupted run{fix} to resume it, or add --overwrite_output_dir to start again."
        )

    def ends_at(self, checkpoint: Path) -> bool:
        """Return whether this run takes no further step after a checkpoint."""
        changed = set(_changed(self.read(checkpoint).settings, self.settings)) - {TRAINER_SOURCE}
        return read_json_object(checkpoint / FINGERPRINT_FILE).get("is_last", False) and not changed
