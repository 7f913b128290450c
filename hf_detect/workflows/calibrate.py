"""`calibrate`: a new model with temperatures, multi-label thresholds, and a bound on false accusations."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..claims import new_model
from ..data.io.reader import Data
from ..data.labels.gold import Labelled, known
from ..errors import InputError
from ..evaluation.calibration import MIN_ROWS, calibration_error, fit_bound, fit_heads, split_for_bound
from ..files import write_json, write_text
from ..inference.detector import Detector, scorer_of
from ..inference.scorer import Scorer
from ..inference.seen import was_seen
from ..inputs import check_not_inputs
from ..model.decisions import decide
from ..model.modeling import DetectorModel
from ..model.remote_code import save_code
from ..model_folder import copy_model, model_files
from ..process_state import leaving_no_trace
from .evaluate import labelled_for, with_negative_label

logger = logging.getLogger(__name__)

FIGURES_FILE = Path("results", "calibration.json")
CARD_HEADING = "\n## Calibration\n"


@leaving_no_trace()
def calibrate(
    model: Detector | str | Path,
    file: Data,
    *,
    output: str | Path,
    target_fpr: float | None = None,
    negative_label: str | None = None,
    text_column: str | None = None,
    dtype: str = "auto",
) -> Detector:
    """`hf-detect calibrate`. Returns the calibrated detector, and leaves `model` as it is.

    Args:
        file: Labelled rows that training never saw: a file, a DataFrame, a Dataset or a list of dicts.
        output: A new folder for the calibrated model.
        target_fpr: The highest share of innocent texts to accuse.
        negative_label: The main head's innocent class.
    """
    if target_fpr is not None and not 0 < target_fpr < 1:
        raise InputError("--target_fpr must lie between 0 and 1: for 1%, write 0.01.")
    with new_model(output := Path(output).expanduser(), [file]) as folder:
        scorer = Scorer.load(model, dtype=dtype) if isinstance(model, str | Path) else scorer_of(model, dtype)
        if len(scorer.folders) > 1:
            raise InputError(f"This detector is an average of several models. Calibrate one, such as {scorer.folder}.")
        check_not_inputs([output / "config.json"], scorer.folders)
        scorer = with_negative_label(scorer, negative_label)
        figures = _fit(scorer, labelled_for(scorer, file, text_column), target_fpr)
        copy_model(scorer.folder, folder, model_files(scorer.folder))
        save_code(DetectorModel, folder)
        scorer.config.save_pretrained(folder)
        write_json(folder / FIGURES_FILE, figures)
        _extend_card(folder / "README.md", figures)
    return Detector(replace(scorer, folder=output))


def _fit(scorer: Scorer, data: Labelled, target: float | None) -> dict[str, Any]:
    """Puts what it fits into the scorer's config, and returns the figures."""
    if (seen := was_seen(scorer.folders, data.texts)) is None:
        logger.warning("This model has no record of its training rows. Make sure that it never saw these.")
    else:
        data = data.without(seen, "because training or checkpoint selection saw them")
        if scorer.config.has_unrecorded_rows:
            logger.warning("This model went on from one with no record of its rows. Make sure that it never saw these.")
    main, *others = scorer.config.heads
    before = [main.with_fitted(accuse_below=None), *others]
    if len(data) and target is not None:
        data, innocent = split_for_bound(main, data, target)
    if (rows := known(data.gold[main.name].hard).sum()) < MIN_ROWS:
        raise InputError(f"Only {rows} unseen labelled rows are left to fit on. Add at least {MIN_ROWS - rows} more.")

    logits = scorer.logits([item.text for item in data.texts]).values
    heads = fit_heads(before, data, logits)
    figures: dict[str, Any] = {
        "temperature_rows": len(data),
        **{f"{head.name}_temperature": head.fitted.temperature for head in heads},
        "calibration_error_before": calibration_error(before, data, logits),
        "calibration_error_after": calibration_error(heads, data, logits),
    }
    if target is not None:
        decision = decide(heads, scorer.logits([item.text for item in innocent.texts]).values)[main.name]
        negative = main.classes.index(str(main.negative_label))
        # A text that is not accused can never be a false positive, whatever its score.
        bound = fit_bound(torch.where(decision.chosen[:, negative], 1, decision.scores[:, negative]).numpy(), target)
        heads[0] = heads[0].with_fitted(accuse_below=bound)
        figures |= {"target_fpr": target, "bound_rows": len(innocent), "accuse_below": bound}

    scorer.config.set_heads(heads)
    return figures


def _extend_card(card: Path, figures: dict[str, Any]) -> None:
    text = card.read_text(encoding="utf-8").split(CARD_HEADING)[0] if card.exists() else ""
    text += (
        f"{CARD_HEADING}\nThe metrics above are from before calibration. Temperatures were then fitted on "
        f"{figures['temperature_rows']} other rows, where the calibration error went from "
        f"{figures['calibration_error_before']:.1%} to {figures['calibration_error_after']:.1%}.\n"
    )
    if "target_fpr" in figures:
        text += (
            f"\nOn {figures['bound_rows']} further innocent rows, a threshold was set that keeps false accusations "
            f"under {100 * figures['target_fpr']:g}% at 95% confidence. A weaker accusation gets a null label and "
            "the flag `uncertain`. The bound holds only for text like those rows.\n"
        )
    write_text(card, text)
