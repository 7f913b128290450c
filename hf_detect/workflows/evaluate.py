"""`evaluate`: a finished model's metrics on labelled rows."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.io.reader import Data, read_as
from ..data.io.rows import normalize_name
from ..data.labels.gold import LabelledRows
from ..data.labels.label_map import parse_label_map
from ..data.labels.votes import class_name
from ..data.splits import warn_of_leakage
from ..errors import InputError, quoted_list
from ..evaluation.other_labels import LabelMap, check_targets, class_named, implied_negative_class
from ..evaluation.results import compute_metrics_json, score_labelled, write_results
from ..evaluation.robustness import attack_metrics, chosen_attacks
from ..evaluation.sentences import sentence_metrics_of
from ..inference.detector import Detector, scorer_of
from ..inference.model_folders import read_seen, trust_remote_code_of
from ..inference.scorer import Scorer
from ..output.atomic import read_json_object
from ..output.files import OutputFiles, open_output_files
from ..output.model_files import CALIBRATED_RECORD, CALIBRATION_FILE
from ..tasks.metrics import make_metrics_function
from ..tasks.rows import check_columns
from ..utils.processes import preserving_global_state
from .labelled_rows import Labels, read_labelled_rows

logger = logging.getLogger(__name__)

MAX_UNKNOWN_LABELS = 100

# A detector, a finished model's folder or Hub name, or several of those to average.
Model = Detector | str | Path | Sequence[str | Path]


@preserving_global_state()
def evaluate(
    model: Model,
    file: Data,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    text_column: str | None = None,
    label_column: str | None = None,
    label_map: Mapping[str, str | None] | Sequence[str] | str | None = None,
    negative_label: str | None = None,
    slice_by: Sequence[str] = (),
    attacks: str | Sequence[str] = (),
    dtype: str = "auto",
    trust_remote_code: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> dict[str, Any]:
    """Compute a finished model's metrics on labelled rows, as `hf-detect evaluate` does.

    Args:
        model: A `Detector`, a finished model's folder or Hub name, or a list of those to average.
        file: Labelled rows: a file, a DataFrame, a Dataset or a list of dicts.
        output: A folder for `metrics.json` and `report.html`. Without it, nothing is written.
        overwrite: Replace those files even if hf_detect did not write them, or if they have been changed since.
        text_column: The column of the texts. By default the one that the model was trained on, or `text`.
        label_column: The column of the labels. By default the one that the model was trained on.
        label_map: The model's class for each label with another name, as `{"YES": "toxic", "NO": None}` or
            `["YES=toxic", "NO="]`. `None` is the negative class, or no tag.
        negative_label: The main head's negative class, for the false-positive rate. By default the one that the model
            has, if any.
        slice_by: Columns to break the metrics down by.
        attacks: Evasion attacks to evaluate under as well: `look_alikes`, `zero_width`, `whitespace`, `case`, `typos`,
            `spaced`, `digits`, `padding`, or `all`.
        dtype: The precision of the model: `float32`, `bfloat16`, or `auto` for bfloat16 where that is faster.
        trust_remote_code: Run the code that a classifier brings, if it needs any.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.

    Returns:
        The content of `metrics.json`, such as `accuracy`, `macro_f1`, `heads` and `slices`.
    """
    if trust_remote_code:
        trust_remote_code_of(model)
    attacks = chosen_attacks(attacks)
    labels = Labels(label_column, parse_label_map(label_map))
    file = read_as(file, encoding, sheet)
    if output is None:
        return _evaluate(model, file, None, text_column, labels, negative_label, slice_by, attacks, dtype)
    paths = [Path(output, name).expanduser() for name in ("metrics.json", "report.html")]
    with open_output_files(paths, [file], overwrite) as output_files:
        return _evaluate(model, file, output_files, text_column, labels, negative_label, slice_by, attacks, dtype)


def _evaluate(
    model: Model,
    file: Data,
    output: OutputFiles | None,
    text_column: str | None,
    labels: Labels,
    negative_label: str | None,
    slice_by: Sequence[str],
    attacks: Sequence[str],
    dtype: str,
) -> dict[str, Any]:
    scorer = scorer_to_evaluate(scorer_of(model, dtype), negative_label, labels.map)
    unknown: Counter[str] = Counter()
    rows = read_labelled_rows(scorer, file, text_column, labels, unknown)
    slice_by = _slice_columns(scorer, rows, slice_by)
    extras: dict[str, object] = {**stored_targets(scorer)}
    if scorer.config.has_model_labels:
        extras["trained_on_model_labels"] = True
    if unknown:
        extras["unknown_labels"] = dict(unknown.most_common(MAX_UNKNOWN_LABELS))
        _warn_of_unknown_labels(unknown)
    warn_of_leakage(rows, read_seen(scorer.folders), "the model in training or checkpoint selection")
    warn_of_leakage(rows, read_seen(scorer.folders, CALIBRATED_RECORD), "the model in calibration")

    heads = scorer.config.heads
    source = Path(rows.examples[0].row.source).name
    logits, sample = score_labelled(scorer, rows, source)
    extras |= sentence_metrics_of(scorer, rows)
    if attacks:
        extras["attacks"] = attack_metrics(scorer, rows, logits, attacks)
    measure = make_metrics_function(labels.task(scorer.config), heads, rows)
    if output is None:
        summary = compute_metrics_json(heads, rows, logits, measure, slice_by, extras)
    else:
        title = f"{_model_name(model, scorer)} on {source}"
        with output.writing() as scratch:
            summary = write_results(
                scratch, title, heads, rows, logits, [sample], measure, slice_by, extras, quote_errors=True
            )
    metrics = json.loads(json.dumps(summary))  # with the types that reading `metrics.json` would give
    if "model_labelled_rows" not in metrics:
        _warn_of_missed_targets(metrics)
    return metrics


def with_negative_label(scorer: Scorer, negative_label: object, label_map: LabelMap) -> Scorer:
    """Return the scorer with a copy of its config, whose main head has the negative class that is given or implied.

    The caller may change the copy, and the detector that the scorer came from stays as it is.

    Args:
        negative_label: A class, or a name that `label_map` has.
    """
    config = deepcopy(scorer.config)
    main, *others = config.heads
    check_targets(label_map, main)
    name = None if negative_label is None else class_name(negative_label)
    if name is not None and not class_named(main, name):
        by_name = {normalize_name(theirs): ours for theirs, ours in label_map.items()}
        name = by_name.get(normalize_name(name), name)
    if name is None:
        name = implied_negative_class(main, label_map)
    if name is not None:
        if not class_named(main, name):
            raise InputError(f"--negative_label must be one of {quoted_list(main.classes, 30)}.")
        config.set_heads([replace(main, negative_label=class_named(main, name)), *others])
    return replace(scorer, config=config)


def scorer_to_evaluate(saved: Scorer, negative_label: object, label_map: LabelMap) -> Scorer:
    """Return a scorer with this negative class. Raise an `InputError` if its threshold was fitted for another."""
    main = saved.config.main_head
    scorer = with_negative_label(saved, negative_label, label_map)
    if main.fitted.accuse_below is not None and scorer.config.main_head != main:
        raise InputError(f"This model is calibrated for {main.negative_label!r}. Leave out --negative_label.")
    return scorer


def _slice_columns(scorer: Scorer, rows: LabelledRows, slice_by: Sequence[str]) -> Sequence[str]:
    """Return the given columns, preceded by calibration's `bound_by` if the rows have that column."""
    columns = [slice_by] if isinstance(slice_by, str) else slice_by
    check_columns(rows, columns, "--slice_by")
    bound_by = stored_bound_by(scorer)
    if not bound_by or not rows.examples[0].row.column(bound_by):
        return columns
    without_repeats = {normalize_name(column): column for column in (bound_by, *columns)}
    return list(without_repeats.values())


def stored_bound_by(scorer: Scorer) -> str | None:
    """Return the column within each of whose values the model's target holds. Configs before version 3 lack it."""
    return scorer.config.bound_by or read_json_object(scorer.folder / CALIBRATION_FILE).get("bound_by")


def stored_targets(scorer: Scorer) -> dict[str, float]:
    """Return what the model's threshold was calibrated for, as `{"target_fpr": 0.05}` or the like, or nothing."""
    config = scorer.config
    if config.targets or config.main_head.fitted.accuse_below is None:
        return config.targets
    # A config of version 1 holds no target.
    target_fpr = read_json_object(scorer.folder / CALIBRATION_FILE).get("target_fpr")
    return {"target_fpr": target_fpr} if target_fpr else {}


def _model_name(model: Model, scorer: Scorer) -> str:
    """Return what the report's title calls the model."""
    names: Sequence[str | Path]
    if isinstance(model, Detector):
        names = scorer.folders
    elif isinstance(model, str | Path):
        names = [model]
    else:
        names = model
    return " + ".join(Path(name).name for name in names)


def _warn_of_unknown_labels(unknown: Counter[str]) -> None:
    counts = ", ".join(f"{quoted_list([name])} ({count})" for name, count in unknown.most_common(10))
    message = "Left out %d labels that the model has no class for, so the metrics may lean high: %s."
    logger.warning(message, unknown.total(), counts)


def _warn_of_missed_targets(metrics: dict[str, Any]) -> None:
    """Warn if the precision or the recall is under the model's target, and of each false-positive rate over it."""
    recall = metrics["caught"]["rate"] if metrics["caught"] else None
    for name, value in (("precision", metrics.get("precision")), ("recall", recall)):
        target = metrics.get(f"target_{name}", 0)
        if value is not None and value < target:
            logger.warning("Under the target of %.1f%%: the %s is %.1f%%.", 100 * target, name, 100 * value)
    for excess in metrics.get("over_target", ()):
        low, high = excess["interval"]
        logger.warning(
            "Over the target of %.1f%% (%s): %.1f%% of %d texts of the negative class are flagged "
            "(95%% interval: %.1f%% to %.1f%%).",
            100 * metrics["target_fpr"],
            excess["of"],
            100 * excess["rate"],
            excess["rows"],
            100 * low,
            100 * high,
        )
