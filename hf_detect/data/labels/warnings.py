"""Warnings about classes that may not be classes at all. They are trained on as they are."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...errors import quoted_list
from ..io.rows import normalize_name
from .label_formats import SEPARATORS
from .shares import number_in
from .specs import HeadSpec, config_hint

logger = logging.getLogger(__name__)

PRINTED_LIST = re.compile(r"\w*[\[{(].*,.*[\]})]")
JOINERS = (*SEPARATORS, "+", "&", "/", " and ", "_", "-", " ")


def warn_of_suspicious_classes(spec: HeadSpec, classes: Sequence[str]) -> None:
    """Warn if a single-label head's classes look like a scale, lists or joined tags, unless its `kind` is stated."""
    if spec.kind is not None:
        return
    how_to_keep = f"If that is right, say so with {config_hint(spec, 'kind: single')}."
    numbers = [number_in(name) for name in classes]
    has_fractions = any(number is not None and number % 1 for number in numbers)
    printed_lists = [name for name in classes if PRINTED_LIST.fullmatch(name)]
    if None not in numbers and (len(classes) > 2 or has_fractions):
        advice = how_to_keep
        if -1 in numbers:
            advice += f" If -1 is no label, set {config_hint(spec, 'ignore: [-1]')}."
        message = "The classes of %r are numbers (%s). They are learnt as unrelated classes, and not as a scale. %s"
        logger.warning(message, spec.column, quoted_list(classes, 6), advice)
    elif numbers.count(None) == 1 and len(classes) > 2:
        other = classes[numbers.index(None)]
        message = "The classes of %r are numbers but for %r, and are learnt as unrelated. %s If it is no label, set %s."
        logger.warning(message, spec.column, other, how_to_keep, config_hint(spec, f'ignore: ["{other}"]'))
    elif printed_lists:
        message = "Classes of %r look like lists (%s), and are learnt as unrelated classes. %s Write lists as JSON."
        logger.warning(message, spec.column, quoted_list(printed_lists, 3), how_to_keep)
    else:
        _warn_of_combinations(spec, classes, how_to_keep)


def warn_of_similar_spellings(spec: HeadSpec, classes: Sequence[str]) -> None:
    """Warn of classes that differ only in the form of their characters, or in a final full stop."""
    similar = defaultdict(list)
    for name in classes:
        similar[normalize_name(unicodedata.normalize("NFKC", name)).rstrip(".")].append(name)
    for names in similar.values():
        if len(names) > 1:
            message = "%r has %s as different classes. If they are one, spell them alike."
            logger.warning(message, spec.column, quoted_list(names))


def _warn_of_combinations(spec: HeadSpec, classes: Sequence[str], how_to_keep: str) -> None:
    message = "Classes of %r look like combinations (%s), and are learnt as unrelated classes. %s For tags, set %s."
    for joiner in JOINERS:
        combinations = _combinations(classes, joiner)
        if combinations:
            for_tags = config_hint(spec, f'separator: "{joiner}"')
            logger.warning(message, spec.column, quoted_list(combinations, 3), how_to_keep, for_tags)
            return


def _combinations(classes: Sequence[str], joiner: str) -> list[str]:
    """Return the classes that look like several tags with `joiner` between them."""
    parts_of = {
        name: [normalize_name(part.strip(" []'\"")) for part in name.split(joiner)]
        for name in classes
        if joiner in name
    }
    likely_tags = set(map(normalize_name, classes))
    # Words and hyphens are common in the names of classes, so with those each part must be a class itself.
    if not re.search(r"[\w -]", joiner):
        uses = Counter(part for parts in parts_of.values() for part in set(parts))
        likely_tags.update(part for part, count in uses.items() if count > 1)
    combinations = [name for name, parts in parts_of.items() if likely_tags.issuperset(parts)]
    if not combinations and joiner in SEPARATORS:  # within one class's name, a space would follow
        return [name for name in parts_of if re.search(rf"\S[{joiner}]\S| \| ", name)]
    return combinations
