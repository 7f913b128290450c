"""Decoding: answers chosen to score well in ICM, which rewards other answers than the plain probabilities.

A hard answer uses tuned thresholds. A soft answer is the shares of the votes with the best expected ICM-Soft.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import betabinom

from ..data.labels.gold import Gold, has_label
from ..model.decisions import Decision
from ..model.heads import Decoding, Head, label_index
from .icm import hard_icm, soft_icm, weight_information

MAX_VOTERS = 12
GRID_COVERAGE = 0.9
# Nearest to the default first, since the first of equally good values is kept.
THRESHOLDS = (0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)
CONCENTRATIONS = (5.0, 2.0, 15.0, 0.5, 50.0)

Decisions = dict[str, Decision]


def children_of(head: Head) -> np.ndarray:
    """Return a mask of those of `head.labels` that lie under a parent's class in ICM's hierarchy."""
    return np.array([head.parent is not None and label != head.outside for label in head.labels])


def _decoding_of(head: Head) -> Decoding:
    if head.fitted.decoding is None:
        raise ValueError(f"The head {head.name!r} has no decoding. Call start_decoding first.")
    return head.fitted.decoding


def decode(heads: Sequence[Head], decisions: Decisions) -> Decisions:
    """Replace the chosen classes and the scores of each head that has a fitted `decoding`. The hierarchy holds."""
    import torch  # preparing rows uses this module, and needs no torch

    decoded = _decode_hard(heads, decisions)
    for head in heads:
        if head.fitted.decoding:
            shares = _best_shares(head, decisions[head.name], _parent_share(head, heads, decoded))
            decoded[head.name] = replace(decoded[head.name], scores=torch.from_numpy(shares))
    return decoded


def _decode_hard(heads: Sequence[Head], decisions: Decisions) -> Decisions:
    """Return the decisions with the classes that each decoding's thresholds choose."""
    decoded = dict(decisions)
    for head in heads:
        if head.fitted.decoding:
            plain = decisions[head.name]
            chosen = head.with_fitted(thresholds=head.fitted.decoding["thresholds"]).choose(plain.conditional_scores)
            decision = replace(plain, scores=plain.conditional_scores, chosen=chosen, conditional_chosen=chosen)
            if head.parent:
                decision = decision.under(decoded[head.parent.head], label_index(heads, head.parent))
            decoded[head.name] = decision
    return decoded


def _parent_share(head: Head, heads: Sequence[Head], decoded: Decisions) -> np.ndarray:
    """Return the share of each row's votes that the parent leaves to this head's classes, or 1 if it has no parent."""
    if head.parent is None:
        return np.ones(len(decoded[head.name].scores))
    return decoded[head.parent.head].scores[:, label_index(heads, head.parent)].numpy()


def _best_shares(head: Head, decision: Decision, parent_share: np.ndarray) -> np.ndarray:
    """Return the shares of the votes with the best expected ICM-Soft, for each row and each of `head.labels`.

    The votes for each class are taken to be beta-binomial, and independent of those for the other classes.
    """
    import torch

    decoding = _decoding_of(head)
    concentration = decoding["concentration"]
    information = np.array(decoding["information"])
    voters = information.shape[1] - 1
    amounts = np.arange(voters + 1)
    scores = decision.scores.numpy()[:, -len(head.classes) :, None].clip(1e-6, 1 - 1e-6)
    probabilities = betabinom.pmf(amounts, voters, concentration * scores, concentration * (1 - scores))
    # ICM is 2 I(answer) + 2 I(gold) - 3 I(their union), and the answer has no effect on the middle term.
    union_information = information[:, np.maximum.outer(amounts, amounts)]
    # r is the row, c the class, g the votes in the gold, and k the votes in the answer.
    gains = 2 * information - 3 * np.einsum("rcg,cgk->rck", probabilities, union_information)
    votes = np.rint(parent_share * voters).astype(int)
    counts = head.best_votes(torch.from_numpy(gains), torch.from_numpy(votes)).numpy()
    if head.parent:
        counts = np.column_stack([voters - votes, counts])
    return counts / voters


def _count_voters(gold: Gold) -> int:
    """Return the smallest number of annotators that can give nearly all of the gold's shares between 0 and 1."""
    shares = gold.soft[(gold.soft > 0) & (gold.soft < 1)]
    for voters in range(1, MAX_VOTERS):
        if np.isclose(shares * voters, np.rint(shares * voters)).sum() >= GRID_COVERAGE * len(shares):
            return voters
    return MAX_VOTERS


def _with_untuned_decoding(head: Head, information: list[list[float]]) -> Head:
    thresholds = [0.5] * len(head.classes)
    decoding = Decoding(information=information, thresholds=thresholds, concentration=CONCENTRATIONS[0])
    return head.with_fitted(decoding=decoding)


def _information(head: Head, gold: Gold, voters: int) -> list[list[float]]:
    """Return, for each class, the information content of 0 to `voters` votes under this gold."""
    soft = gold.soft[has_label(gold.soft)][:, -len(head.classes) :]
    grid = np.linspace(0, 1, voters + 1)[:, None].repeat(len(head.classes), 1)
    # With no gold to go by, every vote counts alike.
    information = weight_information(soft, grid) if len(soft) else grid
    # Far above a class's usual share, the official formula underflows and gives fewer bits. Where it does depends on
    # the gold, so answers that aim at that dip lose heavily on other rows.
    return np.maximum.accumulate(information).T.tolist()


def start_decoding(heads: Sequence[Head], golds: dict[str, Gold]) -> list[Head]:
    """Give each head that is not auxiliary an untuned decoding, which holds the information content of its votes.

    Pass the training gold, since dev rows are too few for a rare class. A head that has a decoding keeps it, and the
    others take its number of annotators.
    """
    decodings = [head.fitted.decoding for head in heads if head.fitted.decoding]
    voters = len(decodings[0]["information"][0]) - 1 if decodings else _count_voters(golds[heads[0].name])
    started = []
    for head in heads:
        if not head.detects and not head.fitted.decoding:
            head = _with_untuned_decoding(head, _information(head, golds[head.name], voters))
        started.append(head)
    return started


def _threshold_trials(head: Head, column: int) -> Iterator[Head]:
    """Yield the head as it is, and then with each of `THRESHOLDS` for the class in this column."""
    yield head
    decoding = _decoding_of(head)
    for threshold in THRESHOLDS:
        thresholds = list(decoding["thresholds"])
        thresholds[column] = threshold
        yield head.with_fitted(decoding=decoding | {"thresholds": thresholds})


def _concentration_trials(head: Head) -> list[Head]:
    """Return the head with each of `CONCENTRATIONS`."""
    return [head.with_fitted(decoding=_decoding_of(head) | {"concentration": value}) for value in CONCENTRATIONS]


def fit_decoding(heads: Sequence[Head], golds: dict[str, Gold], decisions: Decisions) -> list[Head]:
    """Tune the thresholds and the concentration of each head that went through `start_decoding`, parents first."""
    fitted = {head.name: head for head in heads}
    for head in heads:
        if head.fitted.decoding:
            fitted[head.name] = _with_untuned_decoding(head, head.fitted.decoding["information"])

    def hard_score(trial: Head) -> float:
        """Return the sum of all heads' normalised ICM, since a parent's thresholds also decide for its children."""
        decoded = _decode_hard(list((fitted | {trial.name: trial}).values()), decisions)
        total = 0.0
        for head in fitted.values():
            if not head.fitted.decoding:
                continue
            gold = golds[head.name].hard
            rows = has_label(gold)
            if rows.any():
                chosen = decoded[head.name].chosen.numpy()
                total += hard_icm(gold[rows] > 0, chosen[rows], children_of(head))["icm_norm"]
        return total

    def soft_score(trial: Head, parent_share: np.ndarray) -> float:
        gold = golds[trial.name].soft
        rows = has_label(gold)
        if not rows.any():
            return 0.0
        shares = _best_shares(trial, decisions[trial.name], parent_share)
        return soft_icm(gold[rows], shares[rows], children_of(trial))["icm_soft"]

    for head in heads:
        if not head.fitted.decoding:
            continue
        for column in range(len(head.classes)):
            fitted[head.name] = max(_threshold_trials(fitted[head.name], column), key=hard_score)
        parent_share = _parent_share(head, heads, decode(list(fitted.values()), decisions))
        trials = _concentration_trials(fitted[head.name])
        fitted[head.name] = max(trials, key=partial(soft_score, parent_share=parent_share))
    return list(fitted.values())
