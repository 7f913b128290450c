"""`--label_map`: other people's names for a model's classes."""

from collections.abc import Mapping, Sequence

from ...errors import InputError
from ..io.rows import is_blank, normalize_name
from .votes import class_name


def parse_label_map(given: Mapping[str, str | None] | Sequence[str] | str | None) -> dict[str, str | None]:
    """Return our name for each of theirs, from a mapping or from entries of the form `THEIRS=OURS`.

    `None`, or nothing after `=`, stands for the negative class, or for no tag. A string is one entry, since a name may
    have spaces. Names keep their spelling, so compare them by `normalize_name`.
    """
    pairs: list[tuple[object, object]] = []
    if isinstance(given, Mapping):
        pairs.extend(given.items())
    elif given:
        for entry in [given] if isinstance(given, str) else given:
            before, equals, after = str(entry).rpartition("=")  # their name may be one such as ">=3"
            if not equals or is_blank(before):
                raise InputError(f"--label_map takes THEIRS=OURS, as in `YES=toxic NO=`, and not {entry!r}.")
            pairs.append((before, after))

    label_map: dict[str, str | None] = {}
    spellings: dict[str, str] = {}
    for key, value in pairs:
        theirs = spellings.setdefault(normalize_name(class_name(key)), class_name(key))
        ours = None if is_blank(value) else class_name(value)
        if label_map.setdefault(theirs, ours) != ours:
            raise InputError(f"--label_map gives {theirs!r} two meanings. Keep one.")
    return label_map
