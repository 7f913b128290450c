"""`prepare`: from a user's rows to labelled ones, with the heads and the config that fit them.

Training, folds, `inspect` and `audit` all start here. It needs no torch, and loads no model.
"""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields

import numpy as np

from ..data.io.contexts import with_contexts
from ..data.io.reader import Data, Example, read_examples
from ..data.io.rows import normalize_column
from ..data.labels.gold import LabelledRows
from ..errors import InputError, quoted_list
from ..model.heads import Head
from ..model.settings import DetectorSettings, ModelSettings
from ..model.texts import count_words
from ..settings.training import TrainingSettings
from ..settings.validation import Options
from .base import Plan, Task
from .rows import as_model_reads, labelled_rows, usable_rows
from .summary import describe_rows, warn_of_contradictions
from .warm_start import WarmStart

logger = logging.getLogger(__name__)

# A text is flagged `short` if it is shorter than all but this percentage of the training texts.
SHORT_PERCENTILE = 1


@dataclass(frozen=True)
class PreparedData:
    """The labelled rows of a run, before any are split off, and all that was decided from them.

    Attributes:
        settings: The given settings, with those filled in that come from the task, a warm start or a teacher.
        config: The new model's config, but for what depends on the backbone.
        all_texts: One row for each text of the training file, with its context and its annotators' votes.
        rows: The rows among them that have a text and a label.
        dev: The rows of the dev file that have both, if there is such a file.
        summary: A description of the rows and heads, as lines for the terminal.
        reasons: Why a rule chose each of the settings that it did, by the setting's name. See `with_defaults`.
    """

    task: Task
    settings: TrainingSettings
    plan: Plan
    warm_start: WarmStart | None
    config: DetectorSettings
    all_texts: list[Example]
    rows: LabelledRows
    dev: LabelledRows | None
    summary: tuple[str, ...]
    reasons: dict[str, str] = field(default_factory=dict)


def inherited_settings(
    task: Task, given: TrainingSettings, warm_start: WarmStart | None, teacher: DetectorSettings | None = None
) -> Options:
    """Return the settings that a run takes from the detector that it starts from, its teacher, or else its task."""
    inherited: Options = {}
    if teacher is not None:
        inherited["context_column"] = given.context_column or teacher.context_columns or []
    if warm_start is not None:
        return inherited | warm_start.kept_settings(given)
    defaults = DetectorSettings(cleaning=task.cleaning, undo_evasion=True)
    if teacher is not None and teacher.cleaning != "none":
        defaults = teacher
    for setting in fields(ModelSettings):
        if getattr(given, setting.name) is None:
            inherited[setting.name] = getattr(defaults, setting.name)
    if teacher is not None and teacher.text_column not in task.text_columns:
        inherited["text_column"] = given.text_column or teacher.text_column
    return inherited


def text_columns(task: Task, settings: TrainingSettings, warm_start: WarmStart | None) -> list[str]:
    """Return the columns that may hold the texts, in order of preference."""
    if settings.text_column:
        return [settings.text_column]
    return [warm_start.config.text_column, *task.text_columns] if warm_start else list(task.text_columns)


def plan_heads(
    task: Task, settings: TrainingSettings, warm_start: WarmStart | None, examples: Sequence[Example]
) -> Plan:
    """Return the task's plan for these rows."""
    if warm_start is not None:
        warm_start.check_task(task)
    if not task.takes_label_columns and (settings.label_columns or settings.heads):
        logger.warning("The task %r has its own heads, so label_columns and heads are not used.", task.name)
    return task.plan(settings, examples, warm_start.plan if warm_start else None)


def prepare(
    task: Task,
    settings: TrainingSettings,
    train: Data,
    dev: Data = None,
    *,
    warm_start: WarmStart | None = None,
    plan: Plan | None = None,
) -> PreparedData:
    """Read the training rows and any dev rows, find their heads and labels, and warn of those that cannot be used.

    Args:
        train, dev: A file, a table in memory, or rows that were read already.
        warm_start: The finished detector that training starts from, if it does not start from a backbone.
        plan: The heads, if they are decided already. In distillation it also holds the teacher's scores.
    """
    teacher = plan.teacher if plan else None
    inherited = inherited_settings(task, settings, warm_start, teacher.config if teacher else None)
    settings = settings.with_changes(**inherited)
    columns = text_columns(task, settings, warm_start)
    dev_examples = None if dev is None else read_examples(dev, columns, name="the dev data")
    has_no_labels = teacher is not None and not teacher.has_labelled_rows
    if teacher and has_no_labels:
        examples = teacher.unlabelled.examples
    else:
        examples = read_examples(train, columns, name="the training data")
    plan = plan or plan_heads(task, settings, warm_start, examples)
    config = _new_config(task, settings, warm_start, plan)

    summary = []
    if warm_start is not None:
        summary.append(f"Continuing from {warm_start.name}, with its heads, classes and cleaning.")
        if settings.linear_probe:
            summary.append("Its backbone stays frozen.")
    if teacher and has_no_labels:
        summary.append("The labels below are the teacher's answers.")
        rows = teacher.unlabelled
    else:
        examples = as_model_reads(task, config, teacher.labelled_among(examples) if teacher else examples)
        rows = labelled_rows(task, config, examples)
        if teacher is None:
            _check_each_file_is_used(examples, rows)
    sources = (source.config for source in (warm_start, teacher) if source)
    config.has_model_labels = bool(rows.is_model_labelled.any()) or any(source.has_model_labels for source in sources)
    config.min_words = task.min_words or _min_words(rows, warm_start)
    if settings.decode_votes:
        config.set_heads(_with_decoding(config.heads, rows, plan))

    if teacher and has_no_labels and dev_examples is not None:
        dev_in_context = list(with_contexts(dev_examples, config.context_columns))
        rows = teacher.apart_from(dev_in_context, settings.group_column).unlabelled
        if not len(rows):
            raise InputError("Every unlabelled text is related to a dev row. Give others.")
    summary += describe_rows(config, rows)
    warn_of_contradictions(config.main_head, rows)
    dev_rows = None if dev_examples is None else usable_rows(task, config, dev_examples)
    return PreparedData(task, settings, plan, warm_start, config, examples, rows, dev_rows, tuple(summary))


def _check_each_file_is_used(examples: Sequence[Example], rows: LabelledRows) -> None:
    """Raise an `InputError` if one of several training files gives no row, as when its columns are misnamed."""
    used = set(rows.sources)
    for example in examples:
        if example.row.source not in used:
            raise InputError(
                f"{example.row.source} has no row with both a text and a label. Its columns are "
                f"{quoted_list(example.row.values, 20)}. Name its label columns as in {rows.sources[0]}."
            )


def _new_config(task: Task, settings: TrainingSettings, warm_start: WarmStart | None, plan: Plan) -> DetectorSettings:
    contexts = _context_columns(task, settings, warm_start, plan)
    has_unrecorded_rows = plan.teacher is not None and plan.teacher.has_unrecorded_rows
    if warm_start is not None:
        # Its record of seen texts holds them in the context that it read them in.
        has_record = warm_start.seen is not None and contexts == warm_start.config.context_columns
        has_unrecorded_rows |= warm_start.config.has_unrecorded_rows or not has_record
    judges_authorship = any(source.config.judges_authorship for source in (warm_start, plan.teacher) if source)
    config = DetectorSettings(
        **{setting.name: getattr(settings, setting.name) for setting in fields(ModelSettings)},
        undo_respelling=bool(settings.undo_evasion),
        task=task.name,
        head_losses={name: asdict(loss) for name, loss in plan.losses.items()},
        label_layout=plan.label_layout,
        text_column=text_columns(task, settings, warm_start)[0],
        context_columns=contexts,
        language=warm_start.config.language if warm_start else settings.language,
        has_unrecorded_rows=has_unrecorded_rows,
        judges_authorship=judges_authorship,
        prose_only=task.prose_only or (judges_authorship and not contexts),
    )
    heads = warm_start.kept_heads(plan.heads) if warm_start else plan.heads
    # Until it is fitted on the dev rows, an auxiliary head's threshold is out of reach.
    threshold = 1.0 if settings.override else None
    config.set_heads([head.with_fitted(override_threshold=threshold) if head.detects else head for head in heads])
    return config


def _context_columns(
    task: Task, settings: TrainingSettings, warm_start: WarmStart | None, plan: Plan
) -> list[str] | None:
    """Return the context columns that were given, or else those of the detector that training starts from."""
    if settings.context_column and not task.takes_label_columns:
        raise InputError(f"The task {task.name!r} takes no context_column. Leave it out, or use `train custom`.")
    inherited = warm_start.config.context_columns if warm_start else None
    columns = list(dict.fromkeys(settings.context_column or inherited or ()))
    if not columns:
        return None
    label_columns = [column["name"] for column in plan.label_layout.values()]
    taken = set(map(normalize_column, [settings.text_column or "text", *label_columns]))
    clashing = [name for name in columns if normalize_column(name) in taken]
    if clashing:
        raise InputError(
            f"{quoted_list(clashing)} holds the texts or their labels, so it cannot be a --context_column."
        )
    return columns


def _min_words(rows: LabelledRows, warm_start: WarmStart | None) -> int:
    """Return the length under which a text is shorter than nearly all that the model has learnt from."""
    lengths = [count_words(example.text) for example in rows.examples]
    words = int(np.percentile(lengths, SHORT_PERCENTILE, method="lower"))
    return max(1, min(words, warm_start.config.min_words) if warm_start else words)


def _with_decoding(heads: Sequence[Head], rows: LabelledRows, plan: Plan) -> list[Head]:
    """Return the heads with what `--decode_votes` learns from the training rows' votes."""
    from ..evaluation.decoding import start_decoding  # scipy.stats is slow to import

    heads = start_decoding(heads, rows.gold)
    if plan.teacher is None or plan.teacher.has_labelled_rows:
        return heads
    # Without labelled rows, only the teacher knows how people vote.
    return [
        head.with_fitted(decoding=of_teacher.fitted.reset().decoding or head.fitted.decoding)
        for head, of_teacher in zip(heads, plan.teacher.config.heads, strict=True)
    ]
