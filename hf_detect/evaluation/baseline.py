"""What a model must beat to be worth its training: logistic regression on TF-IDF features, and the majority class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from scipy.special import log_expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
from torch import Tensor

from ..data.labels.gold import LabelledRows, conditional_gold, has_label
from ..inference.scorer import Logits
from ..model.decisions import decide
from ..model.heads import Fitted, Head, labelled_heads
from .class_thresholds import with_class_thresholds
from .collapse import find_collapse
from .metrics import MetricsFunction, Outcome
from .summary import flag_rates

# These keep the baseline to seconds. With more characters of training text, it reads words alone; with more still, a
# random sample of the rows, which is smaller the more classes there are.
MAX_CHARACTERS_FOR_NGRAMS = 2_000_000
MAX_CHARACTERS_TIMES_CLASSES = 60_000_000
INVERSE_PENALTY = 10
# The logit of an answer that is certain.
CERTAIN = 10.0


def _within_limit(rows: LabelledRows, class_count: int) -> np.ndarray:
    """Return the indices of a random sample of the rows whose characters, times the classes, are within the limit."""
    order = np.random.default_rng(0).permutation(len(rows))
    characters = np.cumsum([len(rows.examples[row].text) for row in order])
    return np.sort(order[: np.searchsorted(characters, MAX_CHARACTERS_TIMES_CLASSES / class_count) + 1])


def _features(train: LabelledRows, dev: LabelledRows) -> tuple[csr_matrix, csr_matrix]:
    """Return the TF-IDF features of both sets of rows: words, pairs of words, and n-grams of characters."""
    texts = [example.text for example in train.examples]
    vectorizers = [TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True)]
    if sum(map(len, texts)) <= MAX_CHARACTERS_FOR_NGRAMS:
        vectorizers.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True))
    union = make_union(*vectorizers)
    return union.fit_transform(texts).tocsr(), union.transform([example.text for example in dev.examples]).tocsr()


def _class_logits(features: csr_matrix, has_class: np.ndarray, dev_features: csr_matrix) -> np.ndarray:
    """Fit one class against the rest, and return its logit for each dev row."""
    if has_class.all() or not has_class.any():
        return np.full(dev_features.shape[0], CERTAIN if has_class.any() else -CERTAIN)
    model = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", solver="liblinear", random_state=0)
    return model.fit(features, has_class).decision_function(dev_features)


def _tfidf_logits(heads: Sequence[Head], train: LabelledRows, features: csr_matrix, dev: csr_matrix) -> Tensor:
    """Fit every head on the hard labels of `train`, and return the logits of all for the dev features."""
    by_head = []
    for head in heads:
        gold = conditional_gold(head, train.gold[head.name].hard)
        rows = has_label(gold)
        columns = gold[rows].T[-head.width :] > 0
        if head.width == 2 and not head.is_multi_label:  # one regression serves both classes
            logits = np.outer(_class_logits(features[rows], columns[1], dev), [-1, 1])
        else:
            logits = np.column_stack([_class_logits(features[rows], has_class, dev) for has_class in columns])
        by_head.append(logits if head.is_multi_label or head.width == 1 else log_expit(logits))
    return torch.from_numpy(np.hstack(by_head))


def _majority_logits(heads: Sequence[Head], train: LabelledRows, count: int) -> Tensor:
    """Return `count` equal rows of logits, whose probabilities are the classes' frequencies in `train`."""
    by_head = []
    for head in heads:
        gold = conditional_gold(head, train.gold[head.name].hard)
        frequencies = (np.nansum(gold, 0) + 0.5) / (has_label(gold).sum() + 1)
        odds = frequencies / (1 - frequencies) if head.is_multi_label or head.width == 1 else frequencies
        by_head.append(np.log(odds)[-head.width :])
    return torch.from_numpy(np.tile(np.concatenate(by_head), (count, 1)))


def _baseline_metrics(
    heads: Sequence[Head],
    train: LabelledRows,
    dev: LabelledRows,
    fold_of_row: np.ndarray | None,
    metrics: MetricsFunction,
    fit_thresholds: bool | None,
) -> dict[str, Any]:
    """Return the metrics of TF-IDF, and under `majority` those of the commonest answer."""
    heads = [replace(head, fitted=Fitted()) for head in labelled_heads(heads)]
    sample = _within_limit(train, sum(len(head.classes) for head in heads))
    sampled = train.take(sample)
    features, dev_features = _features(sampled, dev)
    if fold_of_row is None:
        logits = _tfidf_logits(heads, sampled, features, dev_features)
    else:
        logits = torch.zeros(len(dev), sum(head.width for head in heads), dtype=torch.float64)
        for fold in np.unique(fold_of_row):
            others = np.flatnonzero(fold_of_row[sample] != fold)
            held_out = fold_of_row == fold
            logits[held_out] = _tfidf_logits(heads, sampled.take(others), features[others], dev_features[held_out])

    def measured(heads: Sequence[Head], logits: Tensor) -> dict[str, Any]:
        main = heads[0]
        outcome = Outcome.of(main, dev.gold[main.name], decide(heads, logits)[main.name])
        return {**metrics(heads, logits), **outcome.ranking(main), **flag_rates(main, outcome)}

    tfidf = measured(with_class_thresholds(heads, dev.gold, logits.numpy(), ()) if fit_thresholds else heads, logits)
    majority = measured(heads, _majority_logits(heads, train, len(dev)))
    return tfidf | {"training_rows": len(sample), "is_sample": len(sample) < len(train), "majority": majority}


def against_baseline(
    heads: Sequence[Head],
    train: LabelledRows,
    dev: LabelledRows,
    logits: Logits,
    metrics: MetricsFunction,
    fold_of_row: np.ndarray | None,
    fit_thresholds: bool | None,
) -> dict[str, object]:
    """Return the entries `baseline` and `collapse` of `metrics.json`, for a model that has these logits on `dev`.

    Args:
        fold_of_row: In cross-validation, where `dev` is `train`, each row's fold.
        fit_thresholds: Fit TF-IDF's thresholds on the dev rows, as the model's were.
    """
    baseline = _baseline_metrics(heads, train, dev, fold_of_row, metrics, fit_thresholds)
    return {"baseline": baseline, "collapse": find_collapse(heads, dev, logits, baseline["majority"]["macro_f1"])}
