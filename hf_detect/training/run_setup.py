"""All that is settled before any weights are loaded: the heads, the config, and the rows of train and dev."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from ..data.io.reader import Data, Text, read_texts
from ..data.labels.gold import Labelled
from ..errors import InputError
from ..evaluation.decoding import start_decoding
from ..model.configuration import DetectorConfig
from ..model.heads import Head
from ..model.remote_code import entry_points
from ..model.texts import count_words
from ..progress import tell
from .arguments import DetectorArguments
from .going_on import check_same_task, keep_settings, kept_heads, warn_of_changes
from .plan import Plan
from .reading import check_judgeable, context_columns, usable_rows
from .rows import divide_rows
from .start import Start
from .task import Task

logger = logging.getLogger(__name__)

SHORT_PERCENTILE = 1


@dataclass(frozen=True)
class Setup:
    """`train` is `None` where a finished detector is only to be evaluated. So may `dev` be, if it only predicts."""

    task: Task
    start: Start
    config: DetectorConfig
    train: Labelled | None
    dev: Labelled | None
    text_columns: Sequence[str]


def text_columns(task: Task, start: Start, args: DetectorArguments) -> list[str]:
    earlier = [start.earlier.text_column] if start.earlier else []
    return [args.text_column] if args.text_column else [*earlier, *task.text_columns]


def plan_heads(task: Task, start: Start, args: DetectorArguments, texts: Sequence[Text]) -> Plan:
    check_same_task(start, task)
    if not task.takes_label_columns and (args.label_columns or args.heads):
        logger.warning("The task %r has its own heads, so label_columns and heads are not used.", task.name)
    return task.plan(args, texts, start.plan)


def settle_reading(task: Task, start: Start, args: DetectorArguments) -> None:
    if start.earlier is not None:
        keep_settings(start.earlier, args)
    args.cleaning = args.cleaning or task.cleaning  # type: ignore[assignment]
    args.undo_evasion = args.undo_evasion is not False


def config_and_rows(
    task: Task, start: Start, args: DetectorArguments, plan: Plan, texts: list[Text]
) -> tuple[DetectorConfig, Labelled]:
    """A config that still lacks its backbone, and the rows that have both a text and a label."""
    earlier = start.earlier
    contexts = context_columns(task, args, earlier and earlier.context_columns, plan)
    # Its record of seen texts has them in the context that it read.
    has_record = earlier and start.seen is not None and contexts == earlier.context_columns
    config = DetectorConfig(
        head_losses={name: asdict(loss) for name, loss in plan.losses.items()},
        head_dropout=args.head_dropout,
        cleaning=args.cleaning,
        undo_evasion=args.undo_evasion,
        context_columns=contexts,
        language=earlier.language if earlier else args.language,
        task=task.name,
        text_column=text_columns(task, start, args)[0],
        label_layout=plan.label_layout,
        has_unrecorded_rows=bool(earlier and (earlier.has_unrecorded_rows or not has_record)),
        **entry_points(),
    )
    config.set_heads(
        [_to_be_fitted(head, args) for head in (kept_heads(earlier, plan.heads) if earlier else plan.heads)]
    )
    rows = usable_rows(task, config, texts)
    config.min_words = task.min_words or _few_words(rows, earlier)
    if args.decode_votes:
        config.set_heads(start_decoding(config.heads, rows.gold))
    return config, rows


def _few_words(rows: Labelled, earlier: DetectorConfig | None) -> int:
    """Under this, a text is shorter than nearly all that the model has learnt from."""
    words = int(np.percentile([count_words(item.text) for item in rows.texts], SHORT_PERCENTILE, method="lower"))
    return max(1, min(words, earlier.min_words) if earlier else words)


def _to_be_fitted(head: Head, args: DetectorArguments) -> Head:
    """Until it is fitted on dev, an override's threshold is out of reach."""
    return head.with_fitted(override_threshold=1.0 if args.override else None) if head.detects else head


def learnt_heads(start: Start) -> list[str]:
    return [head.name for head in start.earlier.heads] if start.earlier else []


def set_up(task: Task, start: Start, args: DetectorArguments, plan: Plan | None, train: Data, dev: Data) -> Setup:
    def say(message: str) -> None:
        if args.process_index == 0:
            tell(message)

    columns = text_columns(task, start, args)
    dev_texts = None if dev is None else read_texts(dev, columns, name="the dev data")
    if train is None:
        return _set_up_to_evaluate(task, start, args, dev_texts)
    texts = read_texts(train, columns, name="the training data")
    config, rows = config_and_rows(task, start, args, plan or plan_heads(task, start, args, texts), texts)
    heads = config.heads
    if caveat := task.caveat(texts[0].row.source):
        logger.warning(caveat)
    if start.earlier is not None:
        frozen = " Its backbone stays frozen." * args.linear_probe
        say(f"Going on from {start.title}, with its heads, classes and cleaning.{frozen}")
    rows, dev_rows = divide_rows(task, config, args, rows, dev_texts, learnt_heads(start), say)
    if start.earlier is not None:
        warn_of_changes(start, start.earlier, heads, dev_rows)
    return Setup(task, start, config, rows, dev_rows, columns)


def _set_up_to_evaluate(task: Task, start: Start, args: DetectorArguments, texts: list[Text] | None) -> Setup:
    if start.earlier is None:
        raise InputError("Give train_dataset, the labelled rows to learn from.")
    check_same_task(start, task)
    setup = Setup(
        task, start, DetectorConfig.from_dict(start.earlier.to_dict()), None, None, text_columns(task, start, args)
    )
    if texts is None:
        return setup
    rows = usable_rows(task, setup.config, texts)
    check_judgeable(setup.config.heads, rows, "Label some.")
    return replace(setup, dev=rows)
