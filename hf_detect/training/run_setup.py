"""All that is settled before any weights are loaded: the heads, the config, and the rows of train and dev."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from ..data.io.contexts import with_contexts
from ..data.io.reader import Data, Text, read_texts
from ..data.labels.gold import Labelled
from ..data.splits import text_hashes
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
from .rows import FORGOTTEN, Learnt, divide_rows
from .start import Start
from .task import Task
from .teaching import AGREEMENT_ONLY, Teaching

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
    teaching: Teaching | None = None
    # What a student learns from beside `train`.
    unlabelled: Labelled | None = None
    # The dev rows' labels are the teacher's.
    is_agreement: bool = False

    @property
    def seen(self) -> np.ndarray | None:
        """The hashes of all other texts than those of train and dev that have shaped the model."""
        known = [self.start.seen, self.teaching.seen if self.teaching else None]
        known.append(text_hashes(self.unlabelled.texts) if self.unlabelled else None)
        return np.concatenate(found) if (found := [own for own in known if own is not None]) else None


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
    earlier, teaching = start.earlier, plan.teaching
    contexts = context_columns(task, args, earlier and earlier.context_columns, plan)
    # Its record of seen texts has them in the context that it read.
    has_record = earlier and start.seen is not None and contexts == earlier.context_columns
    is_unrecorded = bool(earlier and (earlier.has_unrecorded_rows or not has_record))
    is_unrecorded |= bool(teaching and teaching.has_unrecorded_rows)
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
        has_unrecorded_rows=is_unrecorded,
        **entry_points(),
    )
    config.set_heads(
        [_to_be_fitted(head, args) for head in (kept_heads(earlier, plan.heads) if earlier else plan.heads)]
    )
    if teaching is None or teaching.has_gold:
        rows = usable_rows(task, config, teaching.those_with_labels(texts) if teaching else texts)
    else:
        rows = teaching.unlabelled
    config.min_words = task.min_words or _few_words(rows, earlier)
    if args.decode_votes:
        config.set_heads(start_decoding(config.heads, rows.gold))
    if args.decode_votes and teaching and not teaching.has_gold:  # only the teacher knows how people vote
        decodings = (own.fitted.undone().decoding for own in teaching.config.heads)
        pairs = zip(config.heads, decodings, strict=True)
        config.set_heads([head.with_fitted(decoding=own or head.fitted.decoding) for head, own in pairs])
    return config, rows


def _few_words(rows: Labelled, earlier: DetectorConfig | None) -> int:
    """Under this, a text is shorter than nearly all that the model has learnt from."""
    words = int(np.percentile([count_words(item.text) for item in rows.texts], SHORT_PERCENTILE, method="lower"))
    return max(1, min(words, earlier.min_words) if earlier else words)


def _to_be_fitted(head: Head, args: DetectorArguments) -> Head:
    """Until it is fitted on dev, an override's threshold is out of reach."""
    return head.with_fitted(override_threshold=1.0 if args.override else None) if head.detects else head


def learnt_heads(start: Start, plan: Plan | None) -> Learnt:
    if plan and plan.teaching:
        return dict.fromkeys(head.name for head in plan.heads)
    return {head.name: FORGOTTEN for head in start.earlier.heads} if start.earlier else {}


def set_up(task: Task, start: Start, args: DetectorArguments, plan: Plan | None, train: Data, dev: Data) -> Setup:
    def say(message: str) -> None:
        if args.process_index == 0:
            tell(message)

    columns = text_columns(task, start, args)
    dev_texts = None if dev is None else read_texts(dev, columns, name="the dev data")
    if train is None:
        return _set_up_to_evaluate(task, start, args, dev_texts)
    teaching = plan.teaching if plan else None
    texts = (
        teaching.unlabelled.texts
        if teaching and not teaching.has_gold
        else read_texts(train, columns, name="the training data")
    )
    config, rows = config_and_rows(task, start, args, plan or plan_heads(task, start, args, texts), texts)
    heads = config.heads
    if caveat := task.caveat(texts[0].row.source):
        logger.warning(caveat)
    if start.earlier is not None:
        frozen = " Its backbone stays frozen." * args.linear_probe
        say(f"Going on from {start.title}, with its heads, classes and cleaning.{frozen}")
    if teaching and not teaching.has_gold:
        say("The labels below are the teacher's answers.")
        if dev_texts is not None:
            in_context = list(with_contexts(dev_texts, config.context_columns))
            if not len(rows := teaching.apart_from(in_context, args.group_column).unlabelled):
                raise InputError("Every unlabelled text is related to a dev row. Give others.")
    rows, dev_rows = divide_rows(task, config, args, rows, dev_texts, learnt_heads(start, plan), say)
    if start.earlier is not None:
        warn_of_changes(start, start.earlier, heads, dev_rows)
    setup = Setup(task, start, config, rows, dev_rows, columns)
    if teaching is None:
        return setup
    others = teaching.apart_from(dev_rows.texts, args.group_column).unlabelled if teaching.has_gold else rows.take([])
    is_agreement = not teaching.has_gold and dev is None
    _warn_of_dev_figures(teaching, dev_rows, is_agreement)
    return replace(setup, teaching=teaching, unlabelled=others, is_agreement=is_agreement)


def _warn_of_dev_figures(teaching: Teaching, dev: Labelled, is_agreement: bool) -> None:
    if is_agreement:
        logger.warning("%s Give a labelled --dev_file for true ones.", AGREEMENT_ONLY)
    elif teaching.seen is not None and (seen := np.isin(text_hashes(dev.texts), teaching.seen)).any():
        logger.warning(
            "The teacher trained on dev rows or was chosen by them, so the dev figures lean high: %s.",
            dev.describe(seen),
        )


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
