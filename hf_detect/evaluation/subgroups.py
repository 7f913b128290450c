"""Jigsaw's metrics of unintended bias, which compare a slice, the subgroup, with all other rows, the background."""

import numpy as np

from ..model.heads import Head
from .classification import ranking_metrics
from .metrics import Outcome
from .metrics_json import Slice


def subgroup_aucs(head: Head, outcome: Outcome, in_subgroup: np.ndarray) -> dict[str, tuple[float, list[float]]]:
    """Return those of the subgroup, BPSN and BNSP AUCs that the rows can give, each with its 95% interval."""
    if not head.can_flag:
        return {}
    is_positive = head.is_positive(outcome.gold)
    scores = -head.negative_score(outcome.scores)
    masks = {
        "subgroup_auc": in_subgroup,
        "bpsn_auc": in_subgroup != is_positive,  # background positive, subgroup negative
        "bnsp_auc": in_subgroup == is_positive,  # background negative, subgroup positive
    }
    rankings = {name: ranking_metrics(is_positive[rows], scores[rows]) for name, rows in masks.items()}
    return {name: (ranking["roc_auc"], ranking["roc_auc_interval"]) for name, ranking in rankings.items() if ranking}


def worst_first(slices: list[Slice]) -> list[Slice]:
    """Return the slices by their lowest AUC, and where that is equal or missing, by their worst error rate."""

    def quality(part: Slice) -> tuple[float, float]:
        areas = [area for area in (part["subgroup_auc"], part["bpsn_auc"], part["bnsp_auc"]) if area is not None]
        rates = []
        if part["caught"]:
            rates.append(part["caught"]["rate"])
        if part["false_positives"]:
            rates.append(1 - part["false_positives"]["rate"])
        return min(areas, default=1), min(rates, default=part["macro_recall"])

    return sorted(slices, key=quality)
