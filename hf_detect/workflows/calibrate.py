"""`calibrate`: a new model with temperatures, a threshold for flagging, and a scope."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from ..data.cleaning import are_empty, build_cleaner
from ..data.io.contexts import with_contexts
from ..data.io.reader import Data, read_as, read_examples
from ..data.labels.gold import LabelledRows, has_label
from ..data.labels.label_map import parse_label_map
from ..data.labels.provenance import HOW_TO_CLAIM
from ..data.splits import text_hashes
from ..errors import InputError
from ..inference.detector import Detector, scorer_of
from ..inference.model_folders import file_stamps, read_seen, trust_remote_code_of
from ..inference.runtimes.onnx import ExportedConfig
from ..inference.scorer import Scorer
from ..model.answers import NO_TAG
from ..model.configuration import DetectorConfig
from ..model.heads import Head
from ..model.modeling import DetectorModel
from ..model.remote_code import save_code
from ..output.atomic import write_json
from ..output.directory import OutputDir
from ..output.inputs import check_not_inputs
from ..output.model_card import set_calibration_section
from ..output.model_files import CALIBRATED_RECORD, CALIBRATION_FILE, ONNX_FILE, copy_model, model_files
from ..utils.processes import preserving_global_state
from .calibration.fitting import Calibration
from .calibration.record import CalibrationResults, card_paragraphs
from .calibration.target import Target
from .evaluate import with_negative_label
from .exporting.onnx import write_logits_output
from .labelled_rows import AS_IN_TRAINING, Labels, read_labelled_rows

logger = logging.getLogger(__name__)


@preserving_global_state()
def calibrate(
    model: Detector | str | Path,
    file: Data,
    *,
    output: str | Path,
    target_fpr: float | None = None,
    target_precision: float | None = None,
    target_recall: float | None = None,
    threshold: float | None = None,
    all_negative: bool = False,
    bound_by: str | None = None,
    negative_label: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    label_map: Mapping[str, str | None] | Sequence[str] | str | None = None,
    group_column: str | None = None,
    dtype: str = "auto",
    trust_remote_code: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Detector:
    """Calibrate a model on rows that training never saw, as `hf-detect calibrate` does. `model` stays as it is.

    A text is flagged if it gets any class but the negative one, or any tag. With one of the three targets or with
    `threshold`, that happens exactly where `1 - P(negative)` is over a threshold. A model that has a target keeps it
    unless another is given. The languages and lengths of the rows become the model's scope.

    Without a target, or with `target_fpr` on labelled rows, each head also gets a temperature and each tag a threshold.

    Args:
        model: A `Detector`, or a finished model's folder or Hub name. It cannot be an ensemble.
        file: Labelled rows: a file, a DataFrame, a Dataset or a list of dicts. Those that training saw are left out.
        output: A new folder for the calibrated model.
        target_fpr: The highest false-positive rate to allow, at 95% confidence. For 1%, write 0.01.
        target_precision: The lowest precision to allow, at 95% confidence, in place of `target_fpr`.
        target_recall: The lowest recall to allow, at 95% confidence, in place of `target_fpr`.
        threshold: The threshold itself, in place of a target. It promises no error rate.
        all_negative: With `target_fpr`: every row is of the negative class, and needs no label.
        bound_by: With `target_fpr`: a column within each of whose values the target must hold.
        negative_label: The main head's negative class. By default the one that the model has.
        text_column: The column of the texts. By default the one that the model was trained on, or `text`.
        label_column: The column of the labels. By default the one that the model was trained on.
        label_map: The model's class for each label with another name, as `{"YES": "toxic", "NO": None}` or
            `["YES=toxic", "NO="]`. `None` is the negative class, or no tag.
        group_column: Rows with the same value in this column are related, and count once. By default `group`.
        dtype: The precision of the model: `float32`, `bfloat16`, or `auto` for bfloat16 where that is faster.
        trust_remote_code: Run the code that a classifier brings, if it needs any.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.

    Returns:
        The calibrated detector. What was fitted is also in `results/calibration.json` within `output`.
    """
    if trust_remote_code:
        trust_remote_code_of(model)
    target = Target.from_flags(
        target_fpr=target_fpr, target_precision=target_precision, target_recall=target_recall, threshold=threshold
    )
    labels = Labels(label_column, parse_label_map(label_map))
    output = Path(output).expanduser()
    with OutputDir.open(output, [file]) as out, out.derived_model() as folder:
        scorer = Scorer.load(model, dtype=dtype) if isinstance(model, str | Path) else scorer_of(model, dtype)
        if len(scorer.folders) > 1:
            raise InputError(f"This detector is an average of several models. Calibrate one, such as {scorer.folder}.")
        check_not_inputs([output / "config.json"], scorer.folders)
        scorer = with_negative_label(scorer, negative_label, labels.map)
        target = target or Target.kept_from(scorer)
        _check_target(scorer.config.main_head, target, all_negative or bool(bound_by))

        read_rows = read_negative_rows if all_negative else read_labelled_rows
        rows = read_rows(scorer, read_as(file, encoding, sheet), text_column, labels)
        write_calibrated(scorer, rows, target.within(bound_by) if target else None, group_column, folder)
    return Detector(replace(scorer, folder=output, stamp=file_stamps(output)))


def write_calibrated(
    scorer: Scorer,
    rows: LabelledRows,
    target: Target | None,
    group_column: str | None,
    folder: Path,
    positive_texts: Sequence[str] = (),
) -> None:
    """Calibrate a scorer on those of the rows that it has not seen, and write the calibrated model into a folder.

    Args:
        positive_texts: Further texts that are to count as familiar. They play no part in the threshold.
    """
    if len(rows) and rows.is_model_labelled.all():
        raise InputError(
            f"{rows.sources[0]} is model-labelled, so no error rate can be measured on it. Have a person label a "
            f"random few hundred other texts, and calibrate on those. {HOW_TO_CLAIM}"
        )
    rows = _unseen(scorer, rows.without(rows.is_model_labelled, "as they are model-labelled"))
    if not len(rows):
        raise InputError("Only 0 unseen rows are left to fit on. Give rows that training never saw.")
    calibration = Calibration(scorer, rows, group_column, positive_texts)
    calibration.fit(target)
    _save(scorer, rows, calibration.results, folder)


def _check_target(main: Head, target: Target | None, needs_fpr: bool) -> None:
    if needs_fpr and (target is None or target.name != "target_fpr"):
        raise InputError("--all_negative and --bound_by are for a bound on false positives. Give --target_fpr.")
    if target is not None and not main.can_flag:
        raise InputError(f"--{target.name} needs --negative_label, the negative class among {main.classes}.")


def read_negative_rows(
    scorer: Scorer, file: Data, text_column: str | None, labels: Labels = AS_IN_TRAINING
) -> LabelledRows:
    """Read rows for `--all_negative`. They need no labels, but any that they have must be the negative class."""
    config = scorer.config
    main = config.main_head
    examples = read_examples(file, [text_column] if text_column else scorer.text_columns)
    examples = list(with_contexts(examples, config.context_columns))
    try:
        gold = labels.task(config).gold(config.heads, config.label_layout or {}, examples, Counter())[main.name].hard
    except InputError:  # the file has no such column, or one that means something else
        if labels.are_given:
            raise
        gold = np.full((len(examples), len(main.classes)), np.nan)
    rows = LabelledRows(examples, {})
    is_positive = has_label(gold) & main.is_positive(gold > 0)
    if is_positive.any():
        negative = main.negative_label or NO_TAG
        raise InputError(f"--all_negative takes only {negative!r}. Other labels: {rows.describe(is_positive)}.")
    is_empty = are_empty(examples, build_cleaner(config.cleaning, config.undo_evasion))
    return rows.without(np.array(is_empty), "for a text that is empty once cleaned")


def _unseen(scorer: Scorer, rows: LabelledRows) -> LabelledRows:
    """Return the rows without those that the model is known to have seen, and warn if its record is incomplete."""
    seen = read_seen(scorer.folders)
    if seen is None:
        logger.warning("This model has no record of its training rows. Make sure that it never saw these.")
        return rows
    if scorer.config.has_unrecorded_rows:
        logger.warning(
            "This model has also learnt from rows that it has no record of. Make sure that it never saw these."
        )
    return rows.without(np.isin(text_hashes(rows.examples), seen), "because training or checkpoint selection saw them")


def _save(scorer: Scorer, rows: LabelledRows, results: CalibrationResults, folder: Path) -> None:
    """Write a copy of the scorer's model with its calibrated config, its records, and a card that tells of them."""
    scorer.check_folder_is_as_loaded()
    copy_model(scorer.folder, folder, model_files(scorer.folder))
    save_code(DetectorModel, folder)
    cast(DetectorConfig | ExportedConfig, scorer.config).save_pretrained(folder)
    if (folder / ONNX_FILE).exists():
        write_logits_output(folder, scorer.config)
    write_json(folder / CALIBRATION_FILE, results)
    np.save(folder / CALIBRATED_RECORD, np.unique(text_hashes(rows.examples)))
    set_calibration_section(folder, card_paragraphs(results))
