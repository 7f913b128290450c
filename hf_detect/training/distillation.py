"""Distillation, `train --teacher`: the teacher scores each text once, and the student gets the teacher's heads."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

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


# A text and its context, as `key_of` returns them.
TextKey = tuple[str, str | None]


def _signature(head: Head) -> tuple[object, ...]:
    """Return what a student's head must have in common with its teacher's."""
    return type(head), head.name, head.classes, head.parent, head.detects


def _check_teacher(teacher: Scorer, task: Task, warm_start: WarmStart | None, args: DetectorArguments) -> None:
    """Raise an `InputError` unless the teacher suits the student's task and context columns."""
    config = teacher.config
    if config.task != task.name:
        raise InputError(f"The teacher was trained for {config.task!r}. Use `hf-detect train {config.task}`.")
    if config.reads_tokens:
        raise InputError("The teacher scores sentences, which a student cannot learn from it. Train on the spans.")
    context_columns = args.context_column or None
    if context_columns is None and warm_start is not None:
        context_columns = warm_start.config.context_columns or None
    if context_columns != config.context_columns:
        raise InputError("A student reads the context that its teacher does. Leave out --context_column.")
    if warm_start is not None:
        warm_start.check_task(task)


def _student_plan(
    teacher: Scorer, task: Task, warm_start: WarmStart | None, args: DetectorArguments, train: Sequence[Example]
) -> Plan:
    """Return the student's heads and losses, and raise an `InputError` if its heads would not be the teacher's."""
    config = teacher.config
    teacher_heads = [replace(head, fitted=Fitted()) for head in config.heads]
    plan = warm_start.plan if warm_start else Plan(teacher_heads, config.losses, config.label_layout or {})
    if train:
        plan = task.plan(args, train, plan)
    expected = [_signature(head) for head in teacher_heads]
    if [_signature(head) for head in plan.heads] != expected:
        head = next((head for head in plan.heads if _signature(head) not in expected), teacher_heads[0])
        raise InputError(
            f"A student has its teacher's heads and classes, and {head.name!r} with {quoted_list(head.classes)} "
            "differs. Mend the labels or the flags, or train a teacher on these."
        )
    return plan


def _labelled_keys(task: Task, plan: Plan, train: list[Example]) -> set[TextKey]:
    """Return the keys of the texts that have a label for at least one head."""
    if not train:
        return set()
    gold_by_head = task.gold(plan.heads, plan.label_layout, train)
    is_labelled = np.any([has_label(gold.soft) for gold in gold_by_head.values()], axis=0)
    return {key_of(train[row].text) for row in np.flatnonzero(is_labelled)}


def _teacher_logits(teacher: Scorer, digest: str, texts: list[str], cache_folder: str | None) -> list[list[float]]:
    """Return the teacher's raw logits for each text, and an empty list for an empty text.

    They are cached on disk under the teacher's `digest`, for a run that is resumed and for the next student.
    """
    keys = [sha256(json.dumps([digest, teacher.precision, *key_of(text)]).encode()).hexdigest() for text in texts]
    with open_cache(cache_folder, "teachers.sqlite", "--augment_cache") as cache:
        logits = [cache.get(key) for key in keys]
        missing = [row for row, cached in enumerate(logits) if cached is None]
        with progress_bar("Asking the teacher", len(texts), "text", initial=len(texts) - len(missing)) as progress:
            for rows in buffers(missing, lambda row: texts[row]):
                for row, scored in zip(rows, teacher.score([texts[row] for row in rows]), strict=True):
                    logits[row] = scored.logits.tolist() if scored.spans else []
                cache.put({keys[row]: logits[row] for row in rows})
                progress.update(len(rows))
    return logits


def _soft_targets(heads: Sequence[Head], logits: np.ndarray) -> np.ndarray:
    """Return the teacher's probabilities, laid out like the logits.

    They are each head's before any override, and for a child head, conditional on its parent's class.
    """
    columns = logit_columns(heads)
    return np.hstack([head.probabilities(logits[:, columns[head.name]])[:, -head.width :] for head in heads])


def _pseudo_labelled(heads: Sequence[Head], examples: list[Example], logits: np.ndarray) -> LabelledRows:
    """Return the examples with the teacher's answers as their labels."""
    gold = {}
    for name, decision in decide(heads, logits).items():
        answers = decision.chosen.astype(float)
        gold[name] = Gold(answers, answers, voters=np.ones(len(answers)))
    return LabelledRows(examples, gold)


def _without_empty(examples: list[Example], empty: set[TextKey]) -> list[Example]:
    """Return the examples that have a text, and warn of the others. Give one file's rows, with their repeats."""
    is_empty = np.array([key_of(example.text) in empty for example in examples], dtype=bool)
    return LabelledRows(examples, {}).without(is_empty, "for an empty text").examples


def _log_counts(labelled: int, unlabelled: int, repeats: int) -> None:
    """Log how many distinct texts were scored, with and without labels, and how many rows only repeat a text."""
    note = f" Rows that repeat a text add nothing: {repeats:,}." if repeats else ""
    log(f"The teacher has scored {labelled:,} labelled texts and {unlabelled:,} others.{note}")


def distillation_plan(
    teacher: Scorer,
    names: list[str],
    task: Task,
    warm_start: WarmStart | None,
    args: DetectorArguments,
    train: list[Example],
    unlabelled: list[Example],
) -> Plan:
    """Score all texts with the teacher, and return the student's plan with those scores as `plan.teacher`.

    Args:
        names: The teacher's name, or those of an ensemble's members, for the model card.
        train: The training rows. Those that lack a label count as unlabelled.
        unlabelled: The rows of `--unlabelled_file`.
    """
    _check_teacher(teacher, task, warm_start, args)
    plan = _student_plan(teacher, task, warm_start, args, train)
    heads = teacher.config.heads
    train = list(with_contexts(train, teacher.config.context_columns))
    unlabelled = list(with_contexts(unlabelled, teacher.config.context_columns))
    labelled_keys = _labelled_keys(task, plan, train)
    # A key is a text with its context. The teacher scores each key once, however many rows repeat it.
    example_by_key = {key_of(example.text): example for example in [*train, *unlabelled]}

    # The scores are cached under a digest of the teacher's files, so those must still be the files that were loaded.
    teacher.check_folder_is_as_loaded()
    digest = sha256(json.dumps(list(map(model_digest, teacher.folders))).encode()).hexdigest()
    texts = [example.text for example in example_by_key.values()]
    logits_by_text = on_main_process(args, lambda: _teacher_logits(teacher, digest, texts, args.augment_cache))
    # An empty text has no logits. Zeros keep its place in the array, and it is not trained on.
    empty_keys = {key for key, text_logits in zip(example_by_key, logits_by_text, strict=True) if not text_logits}
    zeros = [0.0] * sum(head.width for head in heads)
    logits = np.array([text_logits or zeros for text_logits in logits_by_text])

    # `_without_empty` warns of empty rows. A training file with labels is left out here, because it gets that warning
    # later, when it is read for training. These rows serve only to count the repeats for the log.
    unlabelled_rows = [] if labelled_keys else _without_empty(train, empty_keys)
    unlabelled_rows += _without_empty(unlabelled, empty_keys)
    needs_pseudo_label = [key not in labelled_keys and key not in empty_keys for key in example_by_key]
    all_pseudo_labelled = _pseudo_labelled(heads, list(example_by_key.values()), logits)
    pseudo_labelled = all_pseudo_labelled.take(np.flatnonzero(needs_pseudo_label))
    if not labelled_keys and not len(pseudo_labelled):
        raise InputError("There is no text to learn from. Give --unlabelled_file some that are not empty.")
    if args.process_index == 0:
        repeats = len(unlabelled_rows) - len({key_of(example.text) for example in unlabelled_rows} - labelled_keys)
        _log_counts(len(labelled_keys - empty_keys), len(pseudo_labelled), repeats)
    if any(head.fitted.is_calibrated for head in heads):
        logger.warning("A student does not get its teacher's thresholds or bounds. Calibrate it too.")

    # The student inherits the record of the rows that its teacher saw. A teacher from the Hub has no such record.
    is_recorded = all((folder / SEEN_RECORD).is_file() for folder in teacher.folders)
    teacher_scores = TeacherScores(
        names=names,
        config=teacher.config,
        digest=digest,
        seen=read_seen(teacher.folders),
        has_unrecorded_rows=teacher.config.has_unrecorded_rows or not is_recorded,
        scores=dict(zip(example_by_key, _soft_targets(heads, logits), strict=True)),
        unlabelled=pseudo_labelled,
        all_examples=[*train, *unlabelled],
        has_labelled_rows=bool(labelled_keys),
    )
    return replace(plan, teacher=teacher_scores)
