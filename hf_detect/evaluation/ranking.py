"""How well scores put one class above another, whatever the threshold."""

import numpy as np

FALSE_POSITIVE_RATE = 0.01
MIN_NEGATIVES = 100


def roc_auc(gold: np.ndarray, scores: np.ndarray) -> float | None:
    """`None` unless `gold` has both true and false rows."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(gold, scores)) if gold.any() and not gold.all() else None


def ranking_metrics(gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Those that the rows allow. The recall's threshold comes from these very rows, so it is not one to act on."""
    if (area := roc_auc(gold, scores)) is None:
        return {}
    if len(negatives := np.sort(scores[~gold])[::-1]) < MIN_NEGATIVES:
        return {"roc_auc": area}
    threshold = negatives[int(FALSE_POSITIVE_RATE * len(negatives))]
    return {"roc_auc": area, "recall_at_1_percent_fpr": float((scores[gold] > threshold).mean())}
