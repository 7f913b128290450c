"""Dividing an archive of human texts among training, calibration and the test."""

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

TRAIN, CALIBRATION, TEST = "train", "calibration", "test"
# A probe needs few mirrors, and each further text for calibration makes the threshold less strict.
CALIBRATION_SHARE = 0.6
# Of what calibration leaves.
TEST_SHARE = 0.2
MIN_MIRRORED = 25


def _shuffled_groups(texts: Sequence[Example], seed: int) -> list[list[int]]:
    """A group's place depends on its own text, so an archive that has grown finds most of its mirrors in the cache."""
    members = defaultdict(list)
    for row, group in enumerate(related_rows(texts).tolist()):
        members[group].append(row)
    return sorted(members.values(), key=lambda rows: sha256(json.dumps([seed, texts[rows[0]].text]).encode()).digest())


def _sample(groups: list[list[int]], limit: int) -> list[list[int]]:
    taken, room = [], limit
    for rows in groups:
        if room > 0:
            taken.append(rows[:room])
            room -= len(rows)
    if (total := sum(map(len, groups))) > limit:
        logger.warning("A random %d of the %d texts are used. For more, raise --max_texts.", limit, total)
    return taken


def divide(
    texts: Sequence[Example], target: float, bound_by: str | None, max_texts: int, seed: int
) -> dict[str, list[Example]]:
    """Related texts stay together, and calibration gets as many of each kind of writer as the bound needs."""
    groups = _sample(_shuffled_groups(texts, seed), max_texts)
    writers, needed = column_values(texts, bound_by) if bound_by else [""] * len(texts), rows_needed(target)
    counts = Counter(writer for rows in groups for writer in {writers[row] for row in rows})
    fix = "Add texts, or raise --target_fpr" + " or --max_texts" * (len(texts) > max_texts)
    takes = f"A false-positive rate under {target:g} takes {needed} unrelated texts"
    if bound_by and (few := [name for name in dict.fromkeys(writers) if counts[name] < needed]):
        found = "; ".join(f"{quoted_list([name])} needs {needed - counts[name]} more" for name in few[:12])
        raise InputError(f"{takes} for each {bound_by!r}: {found}. {fix}.")

    wanted = {writer: max(needed, round(CALIBRATION_SHARE * count)) for writer, count in counts.items()}
    calibration, others = list[list[int]](), list[list[int]]()
    for rows in reversed(groups):
        is_wanted = any(wanted[writers[row]] > 0 for row in rows)
        (calibration if is_wanted else others).append(rows)
        for writer in {writers[row] for row in rows}:
            wanted[writer] -= is_wanted
    if len(others) < MIN_MIRRORED:
        raise InputError(
            f"{takes}{f' for each {bound_by!r}' * bool(bound_by)}, and training {MIN_MIRRORED} others. There are "
            f"{len(groups)}, as texts that repeat or share a `group` count once. {fix}."
        )
    tested = round(TEST_SHARE * len(others))
    parts = {TRAIN: others[:-tested], CALIBRATION: calibration, TEST: others[-tested:]}
    return {name: [texts[row] for row in sorted(row for rows in own for row in rows)] for name, own in parts.items()}
