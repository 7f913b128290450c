from itertools import product

import numpy as np
import pytest
import torch
from scipy.stats import betabinom

from hf_detect.data.labels.gold import Gold, majority
from hf_detect.evaluation.decoding import decode, fit_decoding, start_decoding
from hf_detect.evaluation.icm import hard_icm, soft_icm
from hf_detect.model.decisions import decide
from hf_detect.model.stored_heads import KINDS

NO_CHILDREN = np.zeros(3, dtype=bool)


def voted(kind, seed, voters=6):
    """A model that knows each row's true probabilities, and votes drawn from those."""
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet([1, 0.4, 0.2], 1500).clip(1e-6, 1 - 1e-6)
    if kind == "single":
        logits, counts = (
            np.log(probabilities),
            random.multinomial(voters, probabilities / probabilities.sum(-1, keepdims=True)),
        )
    else:
        logits, counts = np.log(probabilities / (1 - probabilities)), random.binomial(voters, probabilities)
    hard = majority(KINDS[kind], counts, np.full((len(counts), 1), voters))
    return torch.from_numpy(logits), Gold(hard, counts / voters)


def fitted(kind, logits, gold):
    heads = start_decoding([KINDS[kind]("head", ["a", "b", "c"])], {"head": gold})
    return fit_decoding(heads, {"head": gold}, decide(heads, logits))


@pytest.mark.parametrize("kind", ["single", "multi"])
@pytest.mark.parametrize("voters", [3, 6])
def test_soft_answers_lie_on_the_grid_and_beat_the_true_probabilities_on_new_rows(kind, voters):
    heads = fitted(kind, *voted(kind, 0, voters))
    logits, gold = voted(kind, 1, voters)
    plain = decide(heads, logits)
    scores = [decisions["head"].scores.numpy() for decisions in (plain, decode(heads, plain))]
    assert set(scores[1].ravel()) == {votes / voters for votes in range(voters + 1)}
    before, after = (soft_icm(gold.soft, shares, NO_CHILDREN)["icm_soft_norm"] for shares in scores)
    assert after > before + 0.03


@pytest.mark.parametrize("kind", ["single", "multi"])
def test_no_other_answer_on_the_grid_has_a_better_expected_score(kind):
    logits, gold = voted(kind, 0, voters=3)
    heads = fitted(kind, logits, gold)
    information, concentration = (heads[0].fitted.decoding[key] for key in ("information", "concentration"))
    plain = decide(heads, logits[:25])

    def expected(scores, answer):
        return sum(
            betabinom.pmf(true, 3, concentration * p, concentration * (1 - p)) * (2 * bits[k] - 3 * bits[max(k, true)])
            for p, bits, k in zip(scores, information, answer, strict=True)
            for true in range(4)
        )

    grid = [answer for answer in product(range(4), repeat=3) if kind == "multi" or sum(answer) == 3]
    for scores, shares in zip(plain["head"].scores.tolist(), decode(heads, plain)["head"].scores.tolist(), strict=True):
        assert tuple(round(3 * share) for share in shares) == max(grid, key=lambda answer: expected(scores, answer))


@pytest.mark.parametrize("kind", ["single", "multi"])
def test_thresholds_make_up_for_a_class_that_the_model_underrates(kind):
    bias = torch.tensor([0, -1.5, 0])
    (dev_logits, dev_gold), (logits, gold) = voted(kind, 0), voted(kind, 1)
    heads = fitted(kind, dev_logits + bias, dev_gold)
    plain, rows = decide(heads, logits + bias), ~np.isnan(gold.hard[:, 0])
    assert torch.equal(
        plain["head"].chosen, decide([heads[0].with_fitted(decoding=None)], logits + bias)["head"].chosen
    )
    before, after = (
        hard_icm(gold.hard[rows] > 0, decisions["head"].chosen.numpy()[rows], NO_CHILDREN)["icm_norm"]
        for decisions in (plain, decode(heads, plain))
    )
    assert after > before + 0.03


@pytest.mark.parametrize("rows_with_class", [30, 60, 90])
def test_a_rare_class_gets_no_share_that_only_pays_because_the_scorer_underflows(rows_with_class):
    """The official scorer gives a share far above a class's usual one fewer bits than a smaller share."""
    soft = np.zeros((1500, 3))
    soft[:rows_with_class] = np.resize([1, 2, 4, 6], rows_with_class)[:, None] / 6
    heads = fitted("multi", torch.from_numpy(soft).logit(eps=0.01), Gold((soft > 0.5).astype(float), soft))
    probabilities = torch.linspace(0.001, 0.999, 200, dtype=torch.float64)[:, None].expand(-1, 3)
    shares = decode(heads, decide(heads, probabilities.logit()))["head"].scores[:, 0]
    assert shares[0] == 0 < shares[-1]
    assert (shares.diff() >= 0).all()
    assert (np.diff(heads[0].fitted.decoding["information"]) >= 0).all()
