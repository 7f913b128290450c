"""Precision, recall, F1, accuracy and ROC AUC, for single-label and multi-label heads.

`gold` and `chosen` are boolean arrays with a row for each text and a column for each class.
"""

import numpy as np

from .metrics_json import RankingMetrics

RESAMPLES = 1000
RESAMPLES_AT_A_TIME = 50
# The false-positive rate at which the recall is reported, and the fewest negative rows that can show it.
FALSE_POSITIVE_RATE = 0.01
MIN_NEGATIVES = 100


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide element by element, with a result of 0 where the denominator is 0."""
    return np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator > 0)


def class_scores(gold: np.ndarray, chosen: np.ndarray, counts: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Return each class's precision, recall and F1, and its numbers of true positives, true and predicted rows.

    Args:
        counts: How many times each row counts, by default once. With the shape `(resamples, rows)`, each result has a
            row for each resample.
    """
    if counts is None:
        counts = np.ones(len(gold), dtype=int)
    hits = counts @ (gold & chosen)
    support = counts @ gold
    predicted = counts @ chosen
    return {
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, support),
        "f1": ratio(2 * hits, support + predicted),
        "hits": hits,
        "support": support,
        "predicted": predicted,
    }


def weighted_metrics(gold: np.ndarray, chosen: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return each metric's value in each resample. `counts[resample, row]` is how many times the row was drawn."""
    scores = class_scores(gold, chosen, counts)
    occurrences = scores["support"] + scores["predicted"]
    classes_present = (occurrences > 0).sum(-1)
    return {
        "macro_recall": ratio(scores["recall"].sum(-1), classes_present),
        "macro_f1": ratio(scores["f1"].sum(-1), classes_present),
        "micro_f1": ratio(2 * scores["hits"].sum(-1), occurrences.sum(-1)),
        "accuracy": ratio(counts @ (gold == chosen).all(-1), counts.sum(-1)),
        "weighted_f1": ratio((scores["f1"] * scores["support"]).sum(-1), scores["support"].sum(-1)),
    }


def classification_metrics(gold: np.ndarray, chosen: np.ndarray) -> dict[str, float]:
    """Return the accuracy, the macro recall, and the macro, micro and weighted F1.

    Macro averages are over the classes that are in the gold or the predictions, as in scikit-learn.
    """
    each_row_once = np.ones((1, len(gold)), dtype=int)
    return {name: value.item() for name, value in weighted_metrics(gold, chosen, each_row_once).items()}


def bootstrap_intervals(gold: np.ndarray, chosen: np.ndarray) -> dict[str, list[float]]:
    """Return a 95% percentile bootstrap interval for each of the `classification_metrics`."""
    # Drawing counts of the distinct rows equals resampling the rows, and its cost does not grow with their number.
    distinct, counts = np.unique(np.hstack([gold, chosen]), axis=0, return_counts=True)
    distinct_gold, distinct_chosen = np.hsplit(distinct, 2)
    random = np.random.default_rng(0)
    batches = []
    for _ in range(RESAMPLES // RESAMPLES_AT_A_TIME):
        drawn = random.multinomial(len(gold), counts / len(gold), RESAMPLES_AT_A_TIME)
        batches.append(weighted_metrics(distinct_gold, distinct_chosen, drawn))
    return {name: np.percentile([batch[name] for batch in batches], [2.5, 97.5]).tolist() for name in batches[0]}


def roc_auc(gold: np.ndarray, scores: np.ndarray) -> float | None:
    """Return the area under the ROC curve for one boolean column, or `None` unless it has both true and false rows."""
    from sklearn.metrics import roc_auc_score

    if gold.all() or not gold.any():
        return None
    return float(roc_auc_score(gold, scores))


def _auc_interval(area: float, positives: int, negatives: int) -> list[float]:
    """Return the 95% interval of a ROC AUC, by method 5 of Newcombe (2006). It has a width even at an AUC of 1."""
    true = np.linspace(0, 1, 10_001)
    spread = (1 - true) / (2 - true) + true / (1 + true)
    variance = true * (1 - true) * (1 + ((positives + negatives) / 2 - 1) * spread) / positives / negatives
    plausible = [area, *true[(true - area) ** 2 <= 1.96**2 * variance]]
    return [float(min(plausible)), float(max(plausible))]


def ranking_metrics(gold: np.ndarray, scores: np.ndarray) -> RankingMetrics:
    """Return the ROC AUC and the recall at 1% false positives for one boolean column, as far as the rows allow.

    The threshold for that recall comes from these very rows, so it is not one to act on.
    """
    area = roc_auc(gold, scores)
    if area is None:
        return {}
    metrics: RankingMetrics = {"roc_auc": area, "roc_auc_interval": _auc_interval(area, gold.sum(), (~gold).sum())}
    negative_scores = np.sort(scores[~gold])[::-1]
    if len(negative_scores) < MIN_NEGATIVES:
        return metrics
    threshold = negative_scores[int(FALSE_POSITIVE_RATE * len(negative_scores))]
    return metrics | {"recall_at_1_percent_fpr": float((scores[gold] > threshold).mean())}
