"""Dividing a corpus of human texts among training, calibration and the test.

A group is a list of indices of related texts: those that repeat or share a `group`. A text's writer is its value in the
column `--bound_by`, and without that flag all texts have the same one.
"""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import sha256

from ...data.io.reader import Example
from ...data.splits import related_rows
from ...errors import InputError, quoted_list
from ...evaluation.fpr_threshold import rows_needed
from ...evaluation.summary import column_values

logger = logging.getLogger(__name__)

TRAIN = "train"
CALIBRATION = "calibration"
TEST = "test"
# A probe needs few mirrors, and each further text for calibration makes the threshold less strict.
CALIBRATION_FRACTION = 0.6
# The test gets this fraction of the groups that calibration leaves.
TEST_FRACTION = 0.2
MIN_MIRRORED = 25

Group = list[int]


def divide(
    examples: Sequence[Example], target_fpr: float, bound_by: str | None, max_texts: int, seed: int
) -> dict[str, list[Example]]:
    """Return the texts for training, for calibration and for the test, or raise an `InputError` if they are too few.

    Related texts stay together, and calibration gets as many of each writer as the false-positive bound needs.
    """
    groups = _first_groups(_shuffled_groups(examples, seed), max_texts)
    writers = column_values(examples, bound_by) if bound_by else [""] * len(examples)
    writers_by_group = [{writers[index] for index in group} for group in groups]
    counts = Counter(writer for group_writers in writers_by_group for writer in group_writers)
    needed = rows_needed(target_fpr)

    requirement = f"A false-positive rate under {target_fpr:g} takes {needed} unrelated texts"
    fix = "Add texts, or raise --target_fpr"
    if len(examples) > max_texts:
        fix += " or --max_texts"
    if bound_by:
        requirement += f" for each {bound_by!r}"
        too_few = [writer for writer in dict.fromkeys(writers) if counts[writer] < needed]
        if too_few:
            lacks = [f"{quoted_list([writer])} needs {needed - counts[writer]} more" for writer in too_few[:12]]
            raise InputError(f"{requirement}: {'; '.join(lacks)}. {fix}.")

    quotas = {writer: max(needed, round(CALIBRATION_FRACTION * count)) for writer, count in counts.items()}
    calibration, others = _fill_quotas(groups, writers_by_group, quotas)
    if len(others) < MIN_MIRRORED:
        raise InputError(
            f"{requirement}, and training {MIN_MIRRORED} others. There are "
            f"{len(groups)}, as texts that repeat or share a `group` count once. {fix}."
        )
    test_size = round(TEST_FRACTION * len(others))
    return {
        TRAIN: _examples_in(others[:-test_size], examples),
        CALIBRATION: _examples_in(calibration, examples),
        TEST: _examples_in(others[-test_size:], examples),
    }


def _shuffled_groups(examples: Sequence[Example], seed: int) -> list[Group]:
    """Return the groups in a seeded random order.

    A group's place depends on its first text alone, so a corpus that has grown finds most mirrors in the cache.
    """
    members = defaultdict(list)
    for index, number in enumerate(related_rows(examples).tolist()):
        members[number].append(index)

    def place(group: Group) -> bytes:
        """Return the group's sort key, which is a hash of the seed and its first text."""
        return sha256(json.dumps([seed, examples[group[0]].text]).encode()).digest()

    return sorted(members.values(), key=place)


def _first_groups(groups: list[Group], max_texts: int) -> list[Group]:
    """Return the first groups, which hold at most `max_texts` texts. The last of them may be cut short."""
    taken = []
    room = max_texts
    for group in groups:
        if room > 0:
            taken.append(group[:room])
            room -= len(group)
    total = sum(map(len, groups))
    if total > max_texts:
        logger.warning("A random %d of the %d texts are used. For more, raise --max_texts.", max_texts, total)
    return taken


def _fill_quotas(
    groups: list[Group], writers_by_group: list[set[str]], quotas: dict[str, int]
) -> tuple[list[Group], list[Group]]:
    """Take groups from the end until each writer has its quota. Return them and the others, both last first."""
    lacking = dict(quotas)
    taken = []
    others = []
    for group, writers in zip(reversed(groups), reversed(writers_by_group), strict=True):
        if any(lacking[writer] > 0 for writer in writers):
            taken.append(group)
            for writer in writers:
                lacking[writer] -= 1
        else:
            others.append(group)
    return taken, others


def _examples_in(groups: list[Group], examples: Sequence[Example]) -> list[Example]:
    """Return the examples of these groups, in the corpus's order."""
    indices = sorted(index for group in groups for index in group)
    return [examples[index] for index in indices]
