"""`train --teacher`: the student's heads are the teacher's, which scores each text once."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np

from ..data.io.contexts import with_contexts
from ..data.io.reader import Example
from ..data.labels.gold import Gold, LabelledRows, has_label
from ..errors import InputError, quoted_list
from ..generation.cache import open_cache
from ..inference.model_folders import model_digest, read_seen
from ..inference.scorer import Scorer
from ..model.context import key_of
from ..model.decisions import decide
from ..model.heads import Fitted, Head, logit_columns
from ..model.texts import buffers
from ..output.model_files import SEEN_RECORD
from ..tasks.base import Plan, Task
from ..tasks.teacher_scores import TeacherScores
from ..tasks.warm_start import WarmStart
from ..utils.progress import log, progress_bar
from .arguments import DetectorArguments
from .distributed import on_main_process

logger = logging.getLogger(__name__)


def _question(head: Head) -> tuple[Any, ...]:
    return type(head), head.name, head.classes, head.parent, head.detects


def _student_plan(
    teacher: Scorer, task: Task, warm_start: WarmStart | None, args: DetectorArguments, train: Sequence[Example]
) -> Plan:
    config = teacher.config
    if config.task != task.name:
        raise InputError(f"The teacher was trained for {config.task!r}. Use `hf-detect train {config.task}`.")
    if config.reads_tokens:
        raise InputError("The teacher scores sentences, which a student cannot learn from it. Train on the spans.")
    if (args.context_column or (warm_start and warm_start.config.context_columns) or None) != config.context_columns:
        raise InputError("A student reads the context that its teacher does. Leave out --context_column.")
    if warm_start is not None:
        warm_start.check_task(task)
    own = Plan([replace(head, fitted=Fitted()) for head in config.heads], config.losses, config.label_layout or {})
    earlier = warm_start.plan if warm_start else own
    plan = task.plan(args, train, earlier) if train else earlier
    if list(map(_question, plan.heads)) != list(map(_question, own.heads)):
        odd = [head for head in plan.heads if _question(head) not in map(_question, own.heads)] or own.heads
        raise InputError(
            f"A student has its teacher's heads and classes, and {odd[0].name!r} with {quoted_list(odd[0].classes)} "
            "differs. Mend the labels or the flags, or train a teacher on these."
        )
    return plan


def _logits(teacher: Scorer, digest: str, texts: list[str], cache_folder: str | None) -> list[list[float]]:
    """An empty text has none. They are kept on disk, for a run that is resumed and for the next student."""
    keys = [sha256(json.dumps([digest, teacher.precision, *key_of(text)]).encode()).hexdigest() for text in texts]
    with open_cache(cache_folder, "teachers.sqlite", "--augment_cache") as cache:
        found = list(map(cache.get, keys))
        missing = [row for row, logits in enumerate(found) if logits is None]
        with progress_bar("Asking the teacher", len(texts), "text", initial=len(texts) - len(missing)) as progress:
            for rows in buffers(missing, texts.__getitem__):
                for row, scored in zip(rows, teacher.score([texts[row] for row in rows]), strict=True):
                    found[row] = scored.logits.tolist() if scored.spans else []
                cache.put({keys[row]: found[row] for row in rows})
                progress.update(len(rows))
    return found


def _not_empty(texts: list[Example], empty: set[Any]) -> list[Example]:
    """The others are reported, so these are one file's rows before its repeats are merged."""
    is_empty = np.array([key_of(item.text) in empty for item in texts], dtype=bool)
    return LabelledRows(texts, {}).without(is_empty, "for an empty text").examples


def distillation_plan(
    teacher: Scorer,
    names: list[str],
    task: Task,
    warm_start: WarmStart | None,
    args: DetectorArguments,
    train: list[Example],
    unlabelled: list[Example],
) -> Plan:
    """Rows of `train` that lack a label count as unlabelled."""
    plan, heads = _student_plan(teacher, task, warm_start, args, train), teacher.config.heads
    train, unlabelled = (list(with_contexts(own, teacher.config.context_columns)) for own in (train, unlabelled))
    labelled = set()
    if train:
        is_labelled = np.any(
            [has_label(own.soft) for own in task.gold(plan.heads, plan.label_layout, train).values()], 0
        )
        labelled = {key_of(train[row].text) for row in np.flatnonzero(is_labelled)}
    rows = LabelledRows(list({key_of(item.text): item for item in (*train, *unlabelled)}.values()), {})

    teacher.check_folder_is_as_loaded()  # or its scores would be kept under another model's digest
    digest = sha256(json.dumps(list(map(model_digest, teacher.folders))).encode()).hexdigest()
    texts = [item.text for item in rows.examples]
    found = on_main_process(args, lambda: _logits(teacher, digest, texts, args.augment_cache))
    logits = np.array([own or [0.0] * sum(head.width for head in heads) for own in found])
    # Each head's own opinion, before any override, and supposing that it applies.
    columns = logit_columns(heads)
    scores = np.hstack([head.probabilities(logits[:, columns[head.name]])[:, -head.width :] for head in heads])
    answers = {name: own.chosen.astype(float) for name, own in decide(heads, logits).items()}
    rows = LabelledRows(rows.examples, {name: Gold(own, own, np.ones(len(own))) for name, own in answers.items()})
    by_key = {key_of(item.text): own for item, own in zip(rows.examples, scores, strict=True)}

    empty = {key for key, own in zip(by_key, found, strict=True) if not own}
    # Of a file with labels, the empty rows are reported when it is read for training.
    others = [item for own in ([] if labelled else train, unlabelled) for item in _not_empty(own, empty)]
    rows = rows.take(np.flatnonzero([key not in labelled and key not in empty for key in by_key]))
    if not labelled and not len(rows):
        raise InputError("There is no text to learn from. Give --unlabelled_file some that are not empty.")
    if args.process_index == 0:
        repeats = len(others) - len({key_of(item.text) for item in others} - labelled)
        note = f" Rows that repeat a text add nothing: {repeats:,}." if repeats else ""
        log(f"The teacher has scored {len(labelled - empty):,} labelled texts and {len(rows):,} others.{note}")
    if any(head.fitted.is_calibrated for head in heads):
        logger.warning("A student does not get its teacher's thresholds or bounds. Calibrate it too.")
    seen, is_recorded = read_seen(teacher.folders), all((own / SEEN_RECORD).is_file() for own in teacher.folders)
    teacher_scores = TeacherScores(
        names=names,
        config=teacher.config,
        digest=digest,
        seen=seen,
        has_unrecorded_rows=teacher.config.has_unrecorded_rows or not is_recorded,
        scores=by_key,
        unlabelled=rows,
        all_examples=[*train, *unlabelled],
        has_labelled_rows=bool(labelled),
    )
    return replace(plan, teacher=teacher_scores)
