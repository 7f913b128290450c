"""The PAN paper's claims, tested on the finished runs of `recipes/ablations/pan-heads.yaml`.

python -m benchmarks.pan_claims STUDY LOGITS FILE...

Each run's logits on each file are kept in the folder LOGITS.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, softmax
from scipy.stats import norm, sem, t

from benchmarks.__main__ import table
from hf_detect.evaluation.classification import RESAMPLES, class_scores
from hf_detect.inference.scorer import Scorer
from hf_detect.model.configuration import DetectorConfig
from hf_detect.model.decisions import decide
from hf_detect.tasks.pan.task import AUXILIARY, CLASSES

CLASS_NAMES = [*AUXILIARY, "edited"]
ONE_HOT = np.eye(len(CLASSES), dtype=bool)


@dataclass
class Run:
    """A run's outputs on a file. The main head's logits come first, and then one for each binary head."""

    heads: list
    logits: np.ndarray

    @cached_property
    def main(self):
        return softmax(self.logits[:, : len(CLASSES)], -1)

    @cached_property
    def binary(self):
        return expit(self.logits[:, len(CLASSES) :])

    @cached_property
    def f1(self):
        """Each binary head's F1 on the rows that chose the checkpoint. Its threshold is stored as 1 - F1 / 2."""
        return np.array([2 * (1 - head.fitted.override_threshold) for head in self.heads[1:]])

    def top_class(self):
        return self.main.argmax(-1)

    def as_predicted(self):
        return decide(self.heads, torch.from_numpy(self.logits))[self.heads[0].name].chosen.numpy().argmax(-1)

    def overridden(self, thresholds, must_beat):
        """Answer with the most confident binary head that passes its threshold, if it also beats `must_beat`."""
        passing = np.where(self.binary > thresholds, self.binary, 0)
        return np.where(passing.max(-1) > must_beat, passing.argmax(-1), self.top_class())


READINGS = {
    "1 − F1 / 2, above the main head": Run.as_predicted,
    "F1, above the main head": lambda run: run.overridden(run.f1, run.main.max(-1)),
    "1 − F1 / 2, among the binary heads": lambda run: run.overridden(1 - run.f1 / 2, 0),
    "F1, among the binary heads": lambda run: run.overridden(run.f1, 0),
    "0.5, among the binary heads": lambda run: run.overridden(0.5, 0),
    "F1, above every head's yes or no": lambda run: run.overridden(
        run.f1, np.maximum(run.main.max(-1), (1 - run.binary).max(-1))
    ),
}


def runs_of(study, variant, file, texts, cache):
    """Return a variant's runs in the order of their seeds."""
    runs = []
    for folder in sorted(Path(study).glob(f"{variant}-*/seed-*")):
        stored = Path(cache, f"{folder.parent.name}-{folder.name}-{Path(file).stem}.npy")
        if not stored.exists():
            stored.parent.mkdir(parents=True, exist_ok=True)
            np.save(stored, Scorer.load(folder).logits(texts).values.numpy())
        runs.append(Run(DetectorConfig.from_pretrained(folder).heads, np.load(stored)))
    return runs


class Gold:
    """A file's labels, and bootstrap resamples of its groups that all comparisons share."""

    def __init__(self, rows):
        self.labels = rows["label"].to_numpy()
        group_of_row, groups = pd.factorize(rows["group"])
        draws = np.random.default_rng(0).multinomial(len(groups), np.full(len(groups), 1 / len(groups)), RESAMPLES)
        self.resamples = draws[:, group_of_row].astype(float)

    def scores(self, answers, counts=None, metric="recall"):
        """Return each class's recall or F1 for each seed, given each seed's answers."""
        return np.array([class_scores(ONE_HOT[self.labels], ONE_HOT[seed], counts)[metric] for seed in answers])

    def with_margin(self, values_of, sign=""):
        """Return the mean of `values_of(counts)` with its 95% margin, which joins that over seeds and over rows."""
        by_seed = values_of(None)
        over_seeds = t.ppf(0.975, len(by_seed) - 1) * sem(by_seed)
        over_rows = norm.ppf(0.975) * values_of(self.resamples).mean(0).std()
        return f"{by_seed.mean():{sign}.3f} ± {np.hypot(over_seeds, over_rows):.3f}"

    def macro_recall(self, answers):
        return self.with_margin(lambda counts: self.scores(answers, counts).mean(-1))

    def gain(self, answers, baseline, classes=slice(None), metric="recall"):
        """Return the gain in a metric's mean over these classes, paired by seed and by row."""

        def gains(counts):
            return (self.scores(answers, counts, metric) - self.scores(baseline, counts, metric))[..., classes].mean(-1)

        return self.with_margin(gains, "+")

    def taken_for(self, answers, true, answered):
        """Return the fraction of one class's rows that are answered with another class, with its margin."""
        is_true = self.labels == CLASS_NAMES.index(true)
        is_mistaken = (np.array(answers) == CLASS_NAMES.index(answered)) & is_true

        def fractions(counts):
            counts = np.ones(len(is_true)) if counts is None else counts
            return is_mistaken @ counts.T / (counts @ is_true)

        return self.with_margin(fractions)

    def changes(self, answers, before, to=None):
        """Return how many answers differ from `before`, and how many become right and wrong, as sums over seeds."""
        answers = np.array(answers)
        changed = (answers != before) & (to is None or answers == to)
        counts = [changed, changed & (answers == self.labels), changed & (np.array(before) == self.labels)]
        return [str(count.sum()) for count in counts]


def report(study, cache, file):
    rows = pd.read_json(file, lines=True)
    gold = Gold(rows)
    baseline_runs, heads_runs, contrastive_runs = (
        runs_of(study, variant, file, rows["text"].tolist(), cache)
        for variant in ("baseline", "binary-heads", "contrastive")
    )
    baseline = [run.top_class() for run in baseline_runs]
    heads = [run.top_class() for run in heads_runs]
    overridden = [run.as_predicted() for run in heads_runs]
    contrastive = [run.as_predicted() for run in contrastive_runs]

    systems = {"Baseline": baseline, "Binary heads": heads, "With the override": overridden, "Contrastive": contrastive}
    cells = []
    for name, answers in systems.items():
        recalls = gold.scores(answers).mean(0)
        gain = "" if answers is baseline else gold.gain(answers, baseline)
        cells.append([name, gold.macro_recall(answers), gain, *(f"{recall:.2f}" for recall in recalls)])
    table(Path(file).name, ["System", "Macro recall", "Gain", *CLASS_NAMES], cells)
    print("\nThe contrastive loss over the paper's system:", gold.gain(contrastive, overridden))
    print("The paper's system over the baseline, in macro F1:", gold.gain(overridden, baseline, metric="f1"))
    for true, answered in permutations(["continued", "polished"]):
        print(f"The paper's system takes {true} for {answered}:", gold.taken_for(overridden, true, answered))
    for index, name in enumerate(CLASS_NAMES):
        print(f"The paper's system over the baseline, on {name}:", gold.gain(overridden, baseline, [index]))

    changes = ["Changed", "Made right", "Made wrong"]
    cells = [[name, *gold.changes(overridden, heads, to=index)] for index, name in enumerate(AUXILIARY)]
    table(f"The override, in {len(heads) * len(rows):,} answers", ["Head", *changes], cells)
    cells = []
    for name, reading in READINGS.items():
        answers = list(map(reading, heads_runs))
        cells.append([name, *gold.changes(answers, heads), gold.gain(answers, heads)])
    table("Readings of the override", ["Threshold", *changes, "Gain over no override"], cells)


if __name__ == "__main__":
    study, cache, *files = sys.argv[1:]
    for file in files:
        report(study, cache, file)
