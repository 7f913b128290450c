"""`hf-detect calibrate`: temperatures, multi-label thresholds, and a bound on false accusations."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.stats import binom
from sklearn.metrics import precision_recall_curve
from torch import Tensor

from ..data.gold import Gold, Labelled, known, own_gold
from ..data.splits import related_rows, split_off
from ..errors import InputError
from ..files import write_json, write_text
from ..metrics.classification import ratio
from ..metrics.decoding import fit_decoding
from ..metrics.heads import Outcome
from ..metrics.summary import reliability
from ..model.decisions import decide, head_probabilities
from ..model.heads import Head, logit_columns
from ..model_folder import copy_model, model_files, whole_model
from .scorer import Scorer
from .seen import was_seen

logger = logging.getLogger(__name__)

CONFIDENCE = 0.95
MIN_ROWS = 10
TEMPERATURES = (0.05, 20.0)
# The bound takes half of the rows, or as much more as it needs.
BOUND_SHARES = (0.5, 0.6, 0.7, 0.8)
CARD_HEADING = "\n## Calibration\n"


def fit_temperature(head: Head, gold: Gold, logits: Tensor) -> float:
    """The temperature under which the votes are likeliest."""
    target = own_gold(head, gold.soft)
    if (rows := known(target)).sum() < MIN_ROWS:
        logger.warning("Only %d rows have a label for %r, so its temperature stays 1.", rows.sum(), head.name)
        return 1.0
    weights = 1 - gold.soft[rows, 0] if head.parent else None
    shares, logits = torch.from_numpy(target[rows]), logits[rows]

    def loss(log_temperature: float) -> float:
        tempered = replace(head, temperature=math.exp(log_temperature))
        likelihood = torch.xlogy(shares, head_probabilities(tempered, logits).clamp_min(1e-300))
        if head.kind == "multi":
            likelihood += torch.xlogy(1 - shares, head_probabilities(tempered, -logits).clamp_min(1e-300))
        return -float(np.average(likelihood.sum(-1).numpy(), weights=weights))

    return math.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x)


def fit_thresholds(outcome: Outcome) -> list[float]:
    """For each class, the cut with the best F1, midway between two scores. A class without examples keeps 0.5."""
    thresholds = []
    for gold, scores in zip(outcome.gold.T, outcome.scores.T, strict=True):
        if gold.all() or not gold.any():
            thresholds.append(0.5)
            continue
        precision, recall, cuts = precision_recall_curve(gold, scores)
        best = ratio(precision * recall, precision + recall)[:-1].argmax()
        thresholds.append(float(cuts[best] + (cuts[best - 1] if best else 0)) / 2)
    return thresholds


def rows_needed(target: float) -> int:
    """With fewer innocent rows, even no accusation at all does not show a rate under the target."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-target))


def fit_bound(negative_scores: np.ndarray, target: float) -> float:
    """The order statistic below which at most `target` of new innocent texts fall, at 95% confidence."""
    rows = len(negative_scores)
    allowed = np.flatnonzero(binom.cdf(np.arange(rows), rows, target) <= 1 - CONFIDENCE)[-1]
    return float(np.sort(negative_scores)[allowed])


def _split_for_bound(main: Head, data: Labelled, target: float) -> tuple[Labelled, Labelled]:
    """Rows for the temperatures, and unrelated innocent rows for the bound."""
    if main.negative_label is None:
        raise InputError(f"--target_fpr needs --negative_label, the innocent one of {main.classes}.")
    negative, needed = main.classes.index(main.negative_label), rows_needed(target)
    for share in BOUND_SHARES:
        rest, aside = split_off(data, share, seed=0)
        innocent = aside.take(np.flatnonzero(aside.gold[main.name].hard[:, negative] == 1))
        if len(innocent):  # the bound assumes independent rows, so related ones count once
            innocent = innocent.take(np.unique(related_rows(innocent.texts), return_index=True)[1])
        if len(innocent) >= needed:
            return rest, innocent
    raise InputError(
        f"A false-positive rate under {target:g} at 95% confidence takes {needed} unrelated rows of "
        f"{main.negative_label!r}, apart from those that fit the temperature. This file gives {len(innocent)}. "
        f"Add {math.ceil((needed - len(innocent) + 1) / share)} more rows of that class, or raise --target_fpr."
    )


def _fit_heads(heads: Sequence[Head], data: Labelled, logits: Tensor) -> list[Head]:
    columns = logit_columns(heads)
    heads = [
        replace(head, temperature=fit_temperature(head, data.gold[head.name], logits[:, columns[head.name]]))
        for head in heads
    ]
    decisions = decide(heads, logits)
    heads = fit_decoding(heads, data.gold, decisions)
    return [
        replace(head, thresholds=fit_thresholds(Outcome.of(head, data.gold[head.name], decisions[head.name])))
        if head.kind == "multi"
        else head
        for head in heads
    ]


def _calibration_error(heads: Sequence[Head], data: Labelled, logits: Tensor) -> float:
    main = heads[0]
    return reliability(main, Outcome.of(main, data.gold[main.name], decide(heads, logits)[main.name]))[
        "calibration_error"
    ]


def calibrate_model(scorer: Scorer, data: Labelled, target: float | None, output: Path) -> dict[str, Any]:
    if (seen := was_seen(scorer.folders, data.texts)) is None:
        logger.warning("This model has no record of its training rows. Make sure that it never saw these.")
    else:
        data = data.without(seen, "because training or checkpoint selection saw them")
    main, *others = scorer.config.heads
    before = [replace(main, accuse_below=None), *others]
    if len(data) and target is not None:
        data, innocent = _split_for_bound(main, data, target)
    if (rows := known(data.gold[main.name].hard).sum()) < MIN_ROWS:
        raise InputError(f"Only {rows} unseen labelled rows are left to fit on. Add at least {MIN_ROWS - rows} more.")

    logits = scorer.logits([item.text for item in data.texts]).values
    heads = _fit_heads(before, data, logits)
    figures: dict[str, Any] = {
        "temperature_rows": len(data),
        **{f"{head.name}_temperature": head.temperature for head in heads},
        "calibration_error_before": _calibration_error(before, data, logits),
        "calibration_error_after": _calibration_error(heads, data, logits),
    }
    if target is not None:
        decision = decide(heads, scorer.logits([item.text for item in innocent.texts]).values)[main.name]
        negative = main.classes.index(str(main.negative_label))
        # A text that is not accused can never be a false positive, whatever its score.
        bound = fit_bound(torch.where(decision.chosen[:, negative], 1, decision.scores[:, negative]).numpy(), target)
        heads[0] = replace(heads[0], accuse_below=bound)
        figures |= {"target_fpr": target, "bound_rows": len(innocent), "accuse_below": bound}

    scorer.config.set_heads(heads)
    with whole_model(output) as folder:
        copy_model(scorer.folder, folder, model_files(scorer.folder))
        scorer.config.save_pretrained(folder)
        write_json(folder / "results" / "calibration.json", figures)
        _extend_card(folder / "README.md", figures)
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
