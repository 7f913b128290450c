"""Precision, recall, F1, accuracy and ROC AUC, for one class a row or several."""

import numpy as np

RESAMPLES, AT_A_TIME = 1000, 50


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Division in which nothing out of nothing is 0."""
    return np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator > 0)


def class_scores(gold: np.ndarray, chosen: np.ndarray, counts: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Figures for each class, from two boolean arrays of rows by classes. `counts` repeats rows."""
    counts = np.ones(len(gold), dtype=int) if counts is None else counts
    hits, support, predicted = counts @ (gold & chosen), counts @ gold, counts @ chosen
    return {
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, support),
        "f1": ratio(2 * hits, support + predicted),
        "hits": hits,
        "support": support,
        "predicted": predicted,
    }


def weighted_metrics(gold: np.ndarray, chosen: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """One value for each row of `counts`."""
    scores = class_scores(gold, chosen, counts)
    mentions = scores["support"] + scores["predicted"]
    return {
        "macro_recall": ratio(scores["recall"].sum(-1), (mentions > 0).sum(-1)),
        "macro_f1": ratio(scores["f1"].sum(-1), (mentions > 0).sum(-1)),
        "micro_f1": ratio(2 * scores["hits"].sum(-1), mentions.sum(-1)),
        "accuracy": ratio(counts @ (gold == chosen).all(-1), counts.sum(-1)),
        "weighted_f1": ratio((scores["f1"] * scores["support"]).sum(-1), scores["support"].sum(-1)),
    }


def classification_metrics(gold: np.ndarray, chosen: np.ndarray) -> dict[str, float]:
    """Macro averages are over the classes that are in the gold or the predictions, as in scikit-learn."""
    return {
        name: value.item() for name, value in weighted_metrics(gold, chosen, np.ones((1, len(gold)), dtype=int)).items()
    }


def bootstrap_intervals(gold: np.ndarray, chosen: np.ndarray) -> dict[str, list[float]]:
    """95% percentile intervals. Drawing counts of the distinct rows is resampling, at a cost that ignores size."""
    distinct, counts = np.unique(np.hstack([gold, chosen]), axis=0, return_counts=True)
    gold_rows, chosen_rows = np.hsplit(distinct, 2)
    random = np.random.default_rng(0)
    draws = (random.multinomial(len(gold), counts / len(gold), AT_A_TIME) for _ in range(RESAMPLES // AT_A_TIME))
    samples = [weighted_metrics(gold_rows, chosen_rows, draw) for draw in draws]
    return {name: np.percentile([sample[name] for sample in samples], [2.5, 97.5]).tolist() for name in samples[0]}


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
