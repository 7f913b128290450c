"""`evaluate`: a finished model's figures on labelled rows."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.io.reader import Data, read_as, read_examples
from ..data.io.rows import normalize_name
from ..data.labels.gold import LabelledRows
from ..data.labels.votes import class_name
from ..data.splits import warn_of_leakage
from ..errors import InputError, quoted_list
from ..evaluation.results import compute_metrics_json, score_labelled, write_results
from ..evaluation.robustness import attack_metrics, chosen_attacks
from ..evaluation.sentences import sentence_metrics_of
from ..inference.detector import Detector, scorer_of
from ..inference.model_folders import read_seen
from ..inference.scorer import Scorer
from ..output.atomic import read_json_object
from ..output.files import OutputFiles, open_output_files
from ..output.model_files import CALIBRATION_FILE
from ..tasks.base import task_named
from ..tasks.metrics import make_metrics_function
from ..tasks.rows import check_columns, check_has_labels, usable_rows
from ..utils.processes import preserving_global_state

logger = logging.getLogger(__name__)

MAX_UNKNOWN_LABELS = 100

Model = Detector | str | Path | Sequence[str | Path]


def with_negative_label(scorer: Scorer, negative_label: Any) -> Scorer:
    """A scorer with a config of its own, so that the caller's detector stays as it is."""
    config = deepcopy(scorer.config)
    if negative_label is not None:
        main, *others = config.heads
        label = next(
            (name for name in main.classes if normalize_name(name) == normalize_name(class_name(negative_label))), None
        )
        if label is None:
            raise InputError(f"--negative_label must be one of {quoted_list(main.classes, 30)}.")
        config.set_heads([replace(main, negative_label=label), *others])
    return replace(scorer, config=config)


def scorer_to_evaluate(model: Model, negative_label: Any, dtype: str) -> Scorer:
    saved = scorer_of(model, dtype)
    scorer, main = with_negative_label(saved, negative_label), saved.config.main_head
    if main.fitted.accuse_below is not None and scorer.config.main_head != main:
        raise InputError(f"This model is calibrated for {main.negative_label!r}. Leave out --negative_label.")
    return scorer


def read_labelled_rows(
    scorer: Scorer, data: Data, text_column: str | None, unknown: Counter[str] | None = None
) -> LabelledRows:
    """The rows, read as the model's training file was."""
    texts = read_examples(data, [text_column] if text_column else scorer.text_columns)
    try:
        rows = usable_rows(task_named(scorer.config.task)(), scorer.config, texts, unknown)
        check_has_labels(scorer.config.heads, rows, f"Label some in {texts[0].row.source}.")
    except InputError:
        if unknown:  # too little is left without them, so name the first
            read_labelled_rows(scorer, texts, text_column)
        raise
    return rows


def _target_fpr(scorer: Scorer) -> float | None:
    """A model may have it only among the figures of its calibration."""
    if scorer.config.main_head.fitted.accuse_below is None:
        return None
    return scorer.config.target_fpr or read_json_object(scorer.folder / CALIBRATION_FILE).get("target_fpr")


def _warn_of_rates(summary: dict[str, Any]) -> None:
    if (found := summary.get("precision")) is not None and found < summary.get("target_precision", 0):
        logger.warning(
            "Under the target of %.1f%%: %.1f%% of the accusations are right.",
            100 * summary["target_precision"],
            100 * found,
        )
    for own in summary.get("over_target", ()):
        rates = [f"{value:.1%}" for value in (summary["target_fpr"], own["rate"], *own["interval"])]
        message = "Over the target of %s (%s): %s of %d innocent texts are accused (95%% interval: %s to %s)."
        logger.warning(message, rates[0], own["of"], rates[1], own["rows"], *rates[2:])


@preserving_global_state()
def evaluate(
    model: Model,
    file: Data,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    text_column: str | None = None,
    negative_label: str | None = None,
    slice_by: Sequence[str] = (),
    attacks: str | Sequence[str] = (),
    dtype: str = "auto",
    encoding: str | None = None,
    sheet: str | None = None,
) -> dict[str, Any]:
    """`hf-detect evaluate`. Returns what `metrics.json` holds.

    Args:
        model: A `Detector`, or what `Detector.from_pretrained` takes.
        file: Labelled rows: a file, a DataFrame, a Dataset or a list of dicts.
        output: A folder for `metrics.json` and `report.html`. Without it, nothing is written.
        overwrite: Replace those files even if they are not unchanged outputs of ours.
        negative_label: The main head's innocent class, for false-positive rates.
        slice_by: Columns to break the figures down by.
        attacks: Disguises to judge the model under: `look_alikes`, `zero_width`, `whitespace`, `case`, `typos`, `all`.
    """
    attacks, file = chosen_attacks(attacks), read_as(file, encoding, sheet)
    if output is None:
        return _evaluate(model, file, None, text_column, negative_label, slice_by, attacks, dtype)
    paths = [Path(output, name).expanduser() for name in ("metrics.json", "report.html")]
    with open_output_files(paths, [file], overwrite) as claimed:
        return _evaluate(model, file, claimed, text_column, negative_label, slice_by, attacks, dtype)


def _evaluate(
    model: Model,
    file: Data,
    output: OutputFiles | None,
    text_column: str | None,
    negative_label: str | None,
    slice_by: Sequence[str],
    attacks: Sequence[str],
    dtype: str,
) -> dict[str, Any]:
    scorer = scorer_to_evaluate(model, negative_label, dtype)
    unknown: Counter[str] = Counter()
    rows = read_labelled_rows(scorer, file, text_column, unknown)
    check_columns(rows, slice_by := [slice_by] if isinstance(slice_by, str) else slice_by, "--slice_by")
    if (bound_by := read_json_object(scorer.folder / CALIBRATION_FILE).get("bound_by")) and rows.examples[0].row.column(
        bound_by
    ):
        slice_by = list({normalize_name(column): column for column in (bound_by, *slice_by)}.values())
    more: dict[str, Any] = {} if (target := _target_fpr(scorer)) is None else {"target_fpr": target}
    if scorer.config.target_precision:
        more["target_precision"] = scorer.config.target_precision
    if unknown:
        more["unknown_labels"] = dict(unknown.most_common(MAX_UNKNOWN_LABELS))
        counts = ", ".join(f"{quoted_list([name])} ({count})" for name, count in unknown.most_common(10))
        message = "Left out %d labels that the model has no class for, so the figures may lean high: %s."
        logger.warning(message, unknown.total(), counts)
    warn_of_leakage(rows, read_seen(scorer.folders), "the model in training or checkpoint selection")
    heads, source = scorer.config.heads, Path(rows.examples[0].row.source).name
    logits, sample = score_labelled(scorer, rows, source)
    more |= sentence_metrics_of(scorer, rows)
    if attacks:
        more["attacks"] = attack_metrics(scorer, rows, logits, attacks)
    metrics = make_metrics_function(task_named(scorer.config.task)(), heads, rows)
    if output is None:
        summary = compute_metrics_json(heads, rows, logits, metrics, slice_by, more)
    else:
        names = scorer.folders if isinstance(model, Detector) else [model] if isinstance(model, str | Path) else model
        title = f"{' + '.join(Path(name).name for name in names)} on {source}"
        with output.writing() as scratch:
            summary = write_results(
                scratch, title, heads, rows, logits, [sample], metrics, slice_by, more, quote_errors=True
            )
    _warn_of_rates(summary)
    return json.loads(json.dumps(summary))
