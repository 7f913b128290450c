"""A policy: the rules in plain words, and the classes that they sort texts into."""

import re
from dataclasses import dataclass

from ...data.io.config_files import read_config
from ...data.io.rows import normalize_column
from ...data.labels.negative_class import guess_negative_class, is_harmful
from ...data.labels.provenance import LABEL_COLUMN
from ...errors import InputError, quoted_list

KEYS = ("text", "classes", "tags")
NO_TAGS = "none"
MAX_CLASSES = 100
# What a model may put around a class's name.
DECORATION = re.compile(r"""(?i)\A[\W_]*(?:(?:class|tags?|label|answer)[*_"]*\s*[:=][\W_]*)?|[\W_]+\Z""")

# Each class's share of a label. Those of tags are independent, and those of other classes sum to 1.
Shares = dict[str, float]


def plain_name(answer: str) -> str:
    """Return the form in which an answer is compared with the names of classes."""
    return normalize_column(DECORATION.sub("", answer))


@dataclass(frozen=True)
class Policy:
    """What the labellers are told.

    Attributes:
        classes: The description of each class, by its name. The negative class comes first, unless they are tags.
        are_tags: A text may have any number of the classes.
    """

    text: str
    classes: dict[str, str]
    are_tags: bool = False

    def class_named(self, answer: str) -> str | None:
        """Return the class that an answer consists of, whatever its letter case and the punctuation around it."""
        return next((name for name in self.classes if plain_name(name) == plain_name(answer)), None)

    def shares_of(self, chosen: list[str]) -> Shares:
        """Return the shares of a label that is sure of these classes."""
        return {name: float(name in chosen) for name in self.classes}

    def chosen_in(self, shares: Shares) -> list[str]:
        """Return the class with the largest share, or the tags whose shares are over a half."""
        if self.are_tags:
            return [name for name in self.classes if shares[name] > 0.5]
        return [max(self.classes, key=lambda name: shares[name])]


def _check_negative_class_is_first(names: list[str], location: str) -> None:
    """Raise an `InputError` if the names say otherwise, since a detector would then flag the harmless texts."""
    if is_harmful(names[0]) or guess_negative_class(LABEL_COLUMN, names) not in (None, names[0]):
        raise InputError(
            f"{location}: the first class is the negative one, which calls for no action, but {names[0]!r} does not "
            "sound so. Put the harmless class first, or rename it."
        )


def read_policy(location: str) -> Policy:
    """Read a policy from a YAML file, or raise an `InputError` that says what to mend."""
    content = read_config(location, role="policy", names_under="classes", holds_prose=True)
    unknown = [key for key in content if key not in KEYS]
    if unknown:
        raise InputError(f"{location} has {quoted_list(unknown)}. A policy has only {quoted_list(KEYS)}.")
    text = content.get("text")
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{location} needs a `text`, with the rules in plain words. Start it with `text: |`.")
    tags = str(content.get("tags") or "false").lower()
    if tags not in ("true", "false", "yes", "no"):
        raise InputError(f"{location}: `tags` must be true or false.")
    are_tags = tags in ("true", "yes")

    classes = content.get("classes")
    fewest = 1 if are_tags else 2
    if not isinstance(classes, dict) or not fewest <= len(classes) <= MAX_CLASSES:
        raise InputError(f"{location} needs `classes`, with {fewest} to {MAX_CLASSES} lines of `name: description`.")
    for name, description in classes.items():
        if not isinstance(description, str) or not description.strip():
            raise InputError(f"{location}: the class {name!r} needs a description, which is one text.")
    names = [plain_name(name) for name in classes]
    if "" in names or len(set(names)) < len(names):
        raise InputError(f"{location}: the names of the classes must differ in their letters or digits.")
    if are_tags and (NO_TAGS in names or any("," in name for name in classes)):
        raise InputError(f"{location}: no tag may be named {NO_TAGS!r}, or have a comma. A text may just have no tag.")
    if not are_tags:
        _check_negative_class_is_first(list(classes), location)
    return Policy(text.strip(), {name: " ".join(text.split()) for name, text in classes.items()}, are_tags)
