"""The heads for a user's label columns, after any that a finished detector has already."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ...data.io.reader import Example
from ...data.io.rows import Row, normalize_column
from ...data.labels.annotators import gather_votes, label_columns_of
from ...data.labels.infer_heads import extend_head, find_class, infer_head
from ...data.labels.specs import HeadSpec, head_specs, plain_spec
from ...data.labels.votes import LabelColumn
from ...errors import InputError, quoted_list
from ...model.heads import Head, HeadLoss, labelled_heads
from ...model.single_label import one_against_rest
from ...settings.training import TrainingSettings
from ..base import Plan


def plan_heads(settings: TrainingSettings, examples: Sequence[Example], earlier: Plan | None) -> Plan:
    """Return a head for each label column, with the kind and the classes that its cells show.

    In a warm start the heads of `earlier` come first. They are kept, and gain any new classes.
    """
    specs = _specs(settings, [example.row for example in examples], is_warm_start=earlier is not None)
    earlier = earlier or Plan([])
    heads = {head.name: head for head in earlier.heads}
    losses = {name: earlier.losses.get(name, HeadLoss()) for name in heads}
    layout = {name: LabelColumn(**column) for name, column in earlier.label_layout.items()}
    columns = [spec.column for spec in specs] + [column.name for column in layout.values()]
    rows = [example.row for example in gather_votes(examples, columns, warn=False)]

    kept_names = [_kept_head_name(spec, layout) for spec in specs]
    names = [kept_name or spec.name for kept_name, spec in zip(kept_names, specs, strict=True)]
    _refuse_repeats(names)
    spec_of_kept = dict(zip(kept_names, specs, strict=True))
    for index, head in enumerate(labelled_heads(earlier.heads)):
        name = head.name
        heads[name], layout[name] = extend_head(head, layout[name], spec_of_kept.get(name), rows, is_main=index == 0)
    for name, spec in zip(names, specs, strict=True):
        if name not in layout:
            _refuse_repeats([*heads, name])
            heads[name], layout[name] = infer_head(spec, list(heads.values()), layout, rows)
        losses[name] = replace(losses.get(name, HeadLoss()), **spec.loss_options)
        for auxiliary in _auxiliary_heads(heads[name], spec):
            if not _is_among(auxiliary, earlier.heads):
                _refuse_repeats([*heads, auxiliary.name])
            heads[auxiliary.name] = auxiliary
            losses[auxiliary.name] = HeadLoss(spec.auxiliary_weight)
    main, *others = heads.values()
    if settings.negative_label is not None:
        main = replace(main, negative_label=find_class(main, settings.negative_label, "negative_label"))
    return Plan([main, *others], losses, {name: column.to_dict() for name, column in layout.items()})


def _specs(settings: TrainingSettings, rows: list[Row], is_warm_start: bool) -> list[HeadSpec]:
    """Return the heads that the settings ask for. If they ask for none, a new model takes the file's label columns."""
    text_column = settings.text_column or "text"
    specs = head_specs(settings.heads, settings.label_columns)
    if not specs and not is_warm_start:
        specs = [plain_spec(column) for column in label_columns_of(rows, text_column)]
    for spec in specs:
        _check_column(spec.column, text_column, rows)
    return specs


def _kept_head_name(spec: HeadSpec, layout: dict[str, LabelColumn]) -> str | None:
    """Return the name of the finished detector's head that a spec refers to, if there is one.

    A spec refers to a head by the head's name, or by its column if the spec states no other name.
    """
    names = {}
    if spec.name == spec.column:
        names = {normalize_column(column.name): name for name, column in layout.items()}
    names |= {normalize_column(name): name for name in layout}
    return names.get(normalize_column(spec.name))


def _auxiliary_heads(head: Head, spec: HeadSpec) -> list[Head]:
    """Return a one-against-rest head for each class that the spec lists as auxiliary."""
    if spec.auxiliary and (head.is_multi_label or head.parent):
        raise InputError(f"{spec.name!r} cannot have auxiliary heads. They need a single-label head with no parent.")
    classes = [find_class(head, name, "auxiliary") for name in spec.auxiliary]
    return [one_against_rest(f"{head.name}={name}", head, name) for name in classes]


def _is_among(head: Head, others: Sequence[Head]) -> bool:
    """Return whether one of the others is the same head, apart from what was fitted to it."""
    return any(replace(other, fitted=head.fitted) == head for other in others)


def _check_column(name: str, text_column: str, rows: Sequence[Row]) -> None:
    """Raise an `InputError` if a label column is that of the texts, or no row has it."""
    if normalize_column(name) == normalize_column(text_column):
        raise InputError(f"{name!r} holds the texts, so it cannot be a label column too.")
    if not any(row.column(name) for row in rows):
        rows[0].require(name, fix="Rename the column that holds the labels, or train with --label_columns NAME.")


def _refuse_repeats(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"The head {quoted_list(repeated)} is asked for twice. Keep one.")
