"""Each loss, as its task plans it, against the same sum worked out with `math`."""

from math import exp, log, nan
from types import SimpleNamespace

import pytest
import torch

from hf_detect.model.losses import DetectorLoss
from hf_detect.tasks.base import TASKS


def row_losses(name, logits, targets, train_targets=None, labels="soft", **settings):
    plan = TASKS[name](**settings).plan(SimpleNamespace(labels=labels), [])
    loss = DetectorLoss(plan.heads, plan.losses, torch.tensor(train_targets or targets, dtype=torch.float))
    return loss.total(loss(torch.tensor(logits), torch.tensor(targets, dtype=torch.float))).tolist()


def softmax(logits):
    return [exp(logit) / sum(map(exp, logits)) for logit in logits]


def bce(logit, target, positive_weight=1):
    probability = 1 / (1 + exp(-logit))
    return -positive_weight * target * log(probability) - (1 - target) * log(1 - probability)


def pan_target(label):
    return [label == index for index in (*range(6), *range(5))]


def test_pan():
    logits = [0.3, -1.2, 0.5, 2.0, 0.0, -0.4, 1.0, -2.0, 0.7, 0.2, -0.1]
    train = [pan_target(label) for label in (0, 0, 0, 0, 1, 1, 2, 3, 4, 5)]
    expected = [
        0.6 * 10 / (6 * count) * -log(softmax(logits[:6])[label])
        + 0.4 * sum(bce(logit, index == label) for index, logit in enumerate(logits[6:]))
        for label, count in ((0, 4), (1, 2), (5, 1))
    ]
    assert row_losses("pan", [logits] * 3, [pan_target(label) for label in (0, 1, 5)], train) == pytest.approx(expected)


THREE, SIX = [0.2, -0.7, 1.1], [0.4, -1.0, 2.0, 0.1, -0.3, 0.9]
SHARES = [0.5, 0.5, 1 / 6, 0, 0, 1 / 3]


@pytest.mark.parametrize(
    ("task", "labels", "logits", "target", "train", "expected"),
    [
        ("1.1", "hard", [0.4], [1], [[1], [0], [0], [0]], bce(0.4, 1, positive_weight=3)),
        ("1.1", "soft", [0.4], [2 / 3], None, bce(0.4, 0.9 * 2 / 3 + 0.05)),
        ("1.2", "hard", THREE, [0, 1, 0], [[1, 0, 0]] * 4 + [[0, 1, 0], [0, 0, 1]], -2 * log(softmax(THREE)[1])),
        (
            "1.2",
            "soft",
            THREE,
            [0.75, 0, 0.25],
            None,
            0.75 * log(0.75 / softmax(THREE)[0]) + 0.25 * log(0.25 / softmax(THREE)[2]),
        ),
        ("1.3", "hard", SIX, [0, 1, 1, 0, 0, 0], None, sum(map(bce, SIX, [0, 1, 1, 0, 0, 0])) / 6),
        ("1.3", "soft", SIX, SHARES, None, sum(map(bce, SIX, [0.9 * share + 0.05 for share in SHARES])) / 6),
    ],
)
def test_exist_paper(task, labels, logits, target, train, expected):
    assert row_losses("exist", [logits], [target], train, task=task, labels=labels) == pytest.approx([expected])


def test_joint_model_weighs_children_by_the_share_of_yes_and_skips_missing_targets():
    logits = [0.4, *THREE, *SIX[:5]]
    targets = [[1 / 3, 1, 0, 0, 1, 0.5, 0, 0, 0], [0] + [nan] * 8]
    children = -log(softmax(THREE)[0]) + sum(map(bce, SIX, [1, 0.5, 0, 0, 0]))
    assert row_losses("exist", [logits] * 2, targets) == pytest.approx([bce(0.4, 1 / 3) + children / 3, bce(0.4, 0)])
