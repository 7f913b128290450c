from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_detect.model.decisions import decide
from hf_detect.model.single_label import SingleLabelHead, one_against_rest
from hf_detect.tasks.exist.task import JOINT_HEADS, PAPER_HEADS

MAIN = SingleLabelHead("main", ["a", "b", "c"])
HEADS = [
    MAIN,
    one_against_rest("is_a", MAIN, "a").with_fitted(override_threshold=0.6),
    one_against_rest("is_b", MAIN, "b").with_fitted(override_threshold=0.8),
]


def logits_for(main, binary):
    return torch.cat([torch.tensor(main).log(), torch.tensor(binary).logit()])[None].double()


def logit_rows(width):
    row = st.lists(st.floats(-40, 40), min_size=width, max_size=width)
    return st.lists(row, min_size=1, max_size=8).map(lambda rows: torch.tensor(rows, dtype=torch.float64))


@pytest.mark.parametrize(
    ("main", "binary", "scores", "overridden"),
    [
        pytest.param([0.2, 0.2, 0.6], [0.1, 0.9], [0.025, 0.9, 0.075], True, id="winner takes its own probability"),
        pytest.param([0.2, 0.2, 0.6], [0.1, 0.7], [0.2, 0.2, 0.6], False, id="under its threshold"),
        pytest.param([0.05, 0.05, 0.9], [0.1, 0.85], [0.05, 0.05, 0.9], False, id="under the main head"),
        pytest.param([0.2, 0.2, 0.6], [0.7, 0.75], [0.7, 0.075, 0.225], True, id="surer head misses its threshold"),
        pytest.param([0.2, 0.2, 0.6], [0.85, 0.9], [0.025, 0.9, 0.075], True, id="surest of two"),
        pytest.param([0.2, 0.2, 0.6], [0.01, 0.01], [0.2, 0.2, 0.6], False, id="a sure no offers nothing"),
        pytest.param([0.6, 0.2, 0.2], [0.9, 0.1], [0.9, 0.05, 0.05], False, id="agreement is no override"),
    ],
)
def test_override(main, binary, scores, overridden):
    decision = decide(HEADS, logits_for(main, binary))["main"]
    assert decision.scores[0].tolist() == pytest.approx(scores, abs=1e-6)
    assert decision.overridden.item() is overridden


@given(logit_rows(5))
def test_scores_stay_a_distribution_that_agrees_with_the_label(logits):
    decision = decide(HEADS, logits)["main"]
    torch.testing.assert_close(decision.scores.sum(-1), torch.ones(len(logits), dtype=torch.float64))
    assert torch.equal(decision.scores[decision.chosen], decision.scores.amax(-1))


@given(logit_rows(9))
def test_joint_answers_respect_the_hierarchy(logits):
    sexist, *children = decide(JOINT_HEADS, logits).values()
    for child in children:
        assert (child.scores[:, 1:] <= sexist.scores[:, 1:]).all()
        assert torch.equal(child.chosen[:, 0], sexist.chosen[:, 0])
        assert torch.equal(child.chosen[:, 1:].any(-1), sexist.chosen[:, 1])


@given(logit_rows(6))
def test_paper_categories_say_no_exactly_when_nothing_else_holds(logits):
    chosen = decide([PAPER_HEADS["1.3"]], logits)["task1_3"].chosen
    assert torch.equal(chosen[:, 0], ~chosen[:, 1:].any(-1))


def test_a_flag_that_misses_the_threshold_makes_every_dependent_head_uncertain():
    heads = [replace(MAIN, negative_label="a").with_fitted(accuse_below=0.1), *HEADS[1:]]
    cases = ([0.2, 0.7, 0.1], [0.05, 0.85, 0.1], [0.4, 0.3, 0.3])
    decisions = decide(heads, torch.cat([logits_for(main, [0.1, 0.1]) for main in cases]))
    assert [decision.uncertain.tolist() for decision in decisions.values()] == [[True, False, False]] * 3
