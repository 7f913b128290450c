"""Answers chosen to score well in ICM, which rewards other answers than the plain probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import betabinom

from ..data.labels.gold import Gold, has_label
from ..model.decisions import Decision
from ..model.heads import Head, label_index
from .icm import hard_icm, soft_icm, weight_information

MAX_VOTERS = 12
GRID_COVERAGE = 0.9
# Nearest to the default first, since the first of equally good values is kept.
THRESHOLDS = (0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)
CONCENTRATIONS = (5.0, 2.0, 15.0, 0.5, 50.0)

Decisions = dict[str, Decision]


def children_of(head: Head) -> np.ndarray:
    return np.array([head.parent is not None and label != head.outside for label in head.labels])


def decode(heads: Sequence[Head], decisions: Decisions) -> Decisions:
    """Replace the chosen classes and the scores of each head that has a fitted `decoding`. The hierarchy holds."""
    import torch  # preparing rows uses this module, and needs no torch

    decoded = _decode_hard(heads, decisions)
    for head in (head for head in heads if head.fitted.decoding):
        shares = _best_shares(head, decisions[head.name], _room(head, heads, decoded))
        decoded[head.name] = replace(decoded[head.name], scores=torch.from_numpy(shares))
    return decoded


def _decode_hard(heads: Sequence[Head], decisions: Decisions) -> Decisions:
    decoded = dict(decisions)
    for head in heads:
        if head.fitted.decoding:
            plain = decisions[head.name]
            chosen = head.with_fitted(thresholds=head.fitted.decoding["thresholds"]).choose(plain.conditional_scores)
            own = replace(plain, scores=plain.conditional_scores, chosen=chosen, conditional_chosen=chosen)
            if head.parent:
                own = own.under(decoded[head.parent.head], label_index(heads, head.parent))
            decoded[head.name] = own
    return decoded


def _room(head: Head, heads: Sequence[Head], decoded: Decisions) -> np.ndarray:
    """The share of the votes that the parent leaves to this head's classes."""
    if head.parent is None:
        return np.ones(len(decoded[head.name].scores))
    return decoded[head.parent.head].scores[:, label_index(heads, head.parent)].numpy()


def _best_shares(head: Head, decision: Decision, room: np.ndarray) -> np.ndarray:
    """The vote shares with the best expected ICM-Soft, taking each class's votes as beta-binomial and apart."""
    import torch

    fitted: Any = head.fitted.decoding
    information = np.array(fitted["information"])
    levels, voters = np.arange(information.shape[1]), information.shape[1] - 1
    scores = decision.scores.numpy()[:, -len(head.classes) :, None].clip(1e-6, 1 - 1e-6)
    chances = betabinom.pmf(levels, voters, fitted["concentration"] * scores, fitted["concentration"] * (1 - scores))
    of_union = information[:, np.maximum.outer(levels, levels)]
    gains = 2 * information - 3 * np.einsum("rcg,cgk->rck", chances, of_union)
    votes = np.rint(room * voters).astype(int)
    counts = head.best_votes(torch.from_numpy(gains), torch.from_numpy(votes)).numpy()
    return (np.column_stack([voters - votes, counts]) if head.parent else counts) / voters


def _count_voters(gold: Gold) -> int:
    """The coarsest grid that holds nearly all split votes."""
    split = gold.soft[(gold.soft > 0) & (gold.soft < 1)]
    for voters in range(1, MAX_VOTERS):
        if np.isclose(split * voters, np.rint(split * voters)).sum() >= GRID_COVERAGE * len(split):
            return voters
    return MAX_VOTERS


def _with(head: Head, **changes: Any) -> Head:
    return head.with_fitted(decoding={**(head.fitted.decoding or {}), **changes})


def _untuned(head: Head) -> Head:
    return _with(head, thresholds=[0.5] * len(head.classes), concentration=CONCENTRATIONS[0])


def _with_information(head: Head, gold: Gold, voters: int) -> Head:
    soft = gold.soft[has_label(gold.soft)][:, -len(head.classes) :]
    # With no gold to go by, every vote counts alike.
    grid = np.linspace(0, 1, voters + 1)[:, None].repeat(len(head.classes), 1)
    # Far above a class's usual share, the official formula underflows and gives fewer bits. Where it does depends on
    # the gold, so answers that aim at that dip lose heavily on other rows.
    information = np.maximum.accumulate(weight_information(soft, grid) if len(soft) else grid).T.tolist()
    return _untuned(_with(head, information=information))


def start_decoding(heads: Sequence[Head], golds: dict[str, Gold]) -> list[Head]:
    """Learn the grid of shares and the worth of each. Give the training gold: dev rows are too few for a rare class.

    A head that has learnt them keeps them, and the others take its grid.
    """
    grids = [len(head.fitted.decoding["information"][0]) - 1 for head in heads if head.fitted.decoding]
    voters = grids[0] if grids else _count_voters(golds[heads[0].name])
    return [
        head if head.detects or head.fitted.decoding else _with_information(head, golds[head.name], voters)
        for head in heads
    ]


def _threshold_trials(head: Head, column: int) -> Iterator[Head]:
    yield head
    for threshold in THRESHOLDS:
        thresholds = list((head.fitted.decoding or {})["thresholds"])
        thresholds[column] = threshold
        yield _with(head, thresholds=thresholds)


def fit_decoding(heads: Sequence[Head], golds: dict[str, Gold], decisions: Decisions) -> list[Head]:
    """Tune the heads that went through `start_decoding`, parents first."""
    fitted = {head.name: _untuned(head) if head.fitted.decoding else head for head in heads}

    def hard_score(trial: Head) -> float:
        """A parent's thresholds also decide for its children, so all heads count."""
        decoded, total = _decode_hard(list((fitted | {trial.name: trial}).values()), decisions), 0.0
        for head in fitted.values():
            if head.fitted.decoding and (rows := has_label(gold := golds[head.name].hard)).any():
                total += hard_icm(gold[rows] > 0, decoded[head.name].chosen.numpy()[rows], children_of(head))[
                    "icm_norm"
                ]
        return total

    def soft_score(trial: Head) -> float:
        rows = has_label(gold := golds[trial.name].soft)
        shares = _best_shares(trial, decisions[trial.name], room)
        return soft_icm(gold[rows], shares[rows], children_of(trial))["icm_soft"] if rows.any() else 0.0

    for head in (head for head in heads if head.fitted.decoding):
        for column in range(len(head.classes)):
            fitted[head.name] = max(_threshold_trials(fitted[head.name], column), key=hard_score)
        room = _room(head, heads, decode(list(fitted.values()), decisions))
        trials = (_with(fitted[head.name], concentration=value) for value in CONCENTRATIONS)
        fitted[head.name] = max(trials, key=soft_score)
    return list(fitted.values())
