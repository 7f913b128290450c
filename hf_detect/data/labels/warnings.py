"""Classes that may not be classes at all. They train as they are, but never in silence."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...errors import quoted_list
from ..io.rows import normalize_name
from .label_formats import SEPARATORS, setting
from .shares import number_in
from .specs import HeadSpec

logger = logging.getLogger(__name__)

PRINTED_LIST = re.compile(r"\w*[\[{(].*,.*[\]})]")
JOINERS = (*SEPARATORS, "+", "&", "/", " and ", "_", "-", " ")


def warn_of_doubtful_classes(spec: HeadSpec, classes: Sequence[str]) -> None:
    """Stating the head's `kind` says that they are meant."""
    if spec.kind is not None:
        return
    keep = f"If that is right, say so with {setting(spec, 'kind: single')}."
    numbers = list(map(number_in, classes))
    if None not in numbers and (len(classes) > 2 or any(number and number % 1 for number in numbers)):
        no_label = f" If -1 is no label, set {setting(spec, 'ignore: [-1]')}." * (-1 in numbers)
        message = "The classes of %r are numbers (%s). They are learnt as unrelated classes, and not as a scale. %s%s"
        logger.warning(message, spec.column, quoted_list(classes, 6), keep, no_label)
    elif numbers.count(None) == 1 and len(classes) > 2:
        other = classes[numbers.index(None)]
        message = "The classes of %r are numbers but for %r, and are learnt as unrelated. %s If it is no label, set %s."
        logger.warning(message, spec.column, other, keep, setting(spec, f'ignore: ["{other}"]'))
    elif printed := list(filter(PRINTED_LIST.fullmatch, classes)):
        message = "Classes of %r look like lists (%s), and are learnt as unrelated classes. %s Write lists as JSON."
        logger.warning(message, spec.column, quoted_list(printed, 3), keep)
    elif found := _combinations(classes):
        joiner, joined = found
        message = "Classes of %r look like combinations (%s), and are learnt as unrelated classes. %s For tags, set %s."
        logger.warning(message, spec.column, quoted_list(joined, 3), keep, setting(spec, f'separator: "{joiner}"'))


def warn_of_like_spellings(spec: HeadSpec, classes: Sequence[str]) -> None:
    alike = defaultdict(list)
    for name in classes:
        alike[normalize_name(unicodedata.normalize("NFKC", name)).rstrip(".")].append(name)
    for names in (names for names in alike.values() if len(names) > 1):
        logger.warning(
            "%r has %s as different classes. If they are one, spell them alike.", spec.column, quoted_list(names)
        )


def _combinations(classes: Sequence[str]) -> tuple[str, list[str]] | None:
    alone = set(map(normalize_name, classes))
    for joiner in JOINERS:
        parts = {
            name: [normalize_name(part.strip(" []'\"")) for part in name.split(joiner)]
            for name in classes
            if joiner in name
        }
        uses = Counter(part for own in parts.values() for part in set(own))
        # Words and hyphens are common in the names of classes, so there each part must be a class itself.
        is_mark = not re.search(r"[\w -]", joiner)
        joined = [name for name, own in parts.items() if all(p in alone or (is_mark and uses[p] > 1) for p in own)]
        if joiner in SEPARATORS:  # in a class's own name, a space would follow
            joined = joined or [name for name in parts if re.search(rf"\S[{joiner}]\S| \| ", name)]
        if joined:
            return joiner, joined
    return None
