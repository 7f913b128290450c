"""The heads for a user's label columns, after any that a finished detector has already."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ...data.io.reader import Example
from ...data.io.rows import Row, normalize_column
from ...data.labels.annotators import gather_votes, label_columns_of
from ...data.labels.guessing import extend_head, find_class, infer_head
from ...data.labels.specs import HeadSpec, head_specs, plain_spec
from ...data.labels.votes import LabelColumn
from ...errors import InputError, quoted_list
from ...model.heads import Head, HeadLoss, labelled_heads
from ...model.single_label import one_against_rest
from ...settings.training import TrainingSettings
from ..base import Plan


def plan_heads(settings: TrainingSettings, texts: Sequence[Example], earlier: Plan | None) -> Plan:
    rows, specs = [item.row for item in texts], head_specs(settings.heads, settings.label_columns)
    if not specs and earlier is None:
        specs = list(map(plain_spec, label_columns_of(rows, settings.text_column or "text")))
    for spec in specs:
        _check_column(spec.column, settings.text_column or "text", rows)
    earlier = earlier or Plan([], {})
    heads = {head.name: head for head in earlier.heads}
    losses = {name: earlier.losses.get(name, HeadLoss()) for name in heads}
    layout = {name: LabelColumn(**column) for name, column in earlier.label_layout.items()}
    columns = [*(spec.column for spec in specs), *(column.name for column in layout.values())]
    rows = [item.row for item in gather_votes(texts, columns, tell=False)]

    kept = [_kept_head(spec, layout) for spec in specs]
    names = [name or spec.name for name, spec in zip(kept, specs, strict=True)]
    _refuse_repeats(names)
    stated = dict(zip(kept, specs, strict=True))
    for index, head in enumerate(labelled_heads(earlier.heads)):
        name = head.name
        heads[name], layout[name] = extend_head(head, layout[name], stated.get(name), rows, is_main=index == 0)
    for name, spec in zip(names, specs, strict=True):
        if name not in layout:
            _refuse_repeats([*heads, name])
            heads[name], layout[name] = infer_head(spec, list(heads.values()), layout, rows)
        losses[name] = replace(losses.get(name, HeadLoss()), **spec.loss_options)
        for auxiliary in _auxiliary_heads(heads[name], spec):
            if auxiliary not in [replace(head, fitted=auxiliary.fitted) for head in earlier.heads]:
                _refuse_repeats([*heads, auxiliary.name])
            heads[auxiliary.name], losses[auxiliary.name] = auxiliary, HeadLoss(spec.auxiliary_weight)
    return Plan(list(heads.values()), losses, {name: column.to_dict() for name, column in layout.items()})


def _kept_head(spec: HeadSpec, layout: dict[str, LabelColumn]) -> str | None:
    """A finished detector's head is known by its name, or by its column where no other name is stated."""
    by_column = {normalize_column(column.name): name for name, column in layout.items() if spec.name == spec.column}
    return (by_column | {normalize_column(name): name for name in layout}).get(normalize_column(spec.name))


def _auxiliary_heads(head: Head, spec: HeadSpec) -> list[Head]:
    if spec.auxiliary and (head.is_multi_label or head.parent):
        raise InputError(f"{spec.name!r} cannot have auxiliary heads. They need a single-label head with no parent.")
    classes = (find_class(head, name, "auxiliary") for name in spec.auxiliary)
    return [one_against_rest(f"{head.name}={name}", head, name) for name in classes]


def _check_column(name: str, text_column: str, rows: Sequence[Row]) -> None:
    if normalize_column(name) == normalize_column(text_column):
        raise InputError(f"{name!r} holds the texts, so it cannot be a label column too.")
    if not any(row.column(name) for row in rows):
        rows[0].require(name, fix="Rename the column that holds the labels, or train with --label_columns NAME.")


def _refuse_repeats(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The head {quoted_list(repeated)} is asked for twice. Keep one.")
