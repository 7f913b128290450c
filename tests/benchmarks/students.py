"""Models' speed and dev macro F1 against the first one's: python -m tests.benchmarks.students DEV TEACHER STUDENT...

The F1 is of the first head, whose labels are in the column of its name. Loading is not timed.
"""

import sys
import time
from statistics import median

import numpy as np
from scipy.stats import bootstrap
from sklearn.metrics import f1_score

from hf_detect import Detector
from hf_detect.data.io.reader import read_texts

ROUNDS = 3


def macro_f1(gold, labels):
    return f1_score(gold, labels, average="macro")


def timed(detector, texts):
    start = time.perf_counter()
    predictions = detector.predict(texts)
    return len(texts) / (time.perf_counter() - start), predictions


def main(dev_file, *models):
    rows, detectors = read_texts(dev_file, ["text"]), list(map(Detector.from_pretrained, models))
    rounds = [[timed(own, [item.text for item in rows]) for own in detectors] for _ in range(ROUNDS)]
    rates = [median(rate for rate, _ in own) for own in zip(*rounds, strict=True)]
    head = next(iter(rounds[0][0][1][0]["heads"]))
    names = [[own["heads"][head]["label"] for own in predictions] for _, predictions in rounds[0]]
    gold, *labels = np.unique([[item.row.get(head) for item in rows], *names], return_inverse=True)[1]

    def gap(gold, first, own):
        return macro_f1(gold, own) - macro_f1(gold, first)

    print("| Model | Posts/s | Over the first | Dev macro F1 | Gap, with its 95% interval |\n|---|--:|--:|--:|--:|")
    for model, rate, own in zip(models, rates, labels, strict=True):
        data = gold, labels[0], own
        low, high = bootstrap(data, gap, paired=True, n_resamples=1000, method="percentile", rng=0).confidence_interval
        figures = f"{rate:.0f} | {rate / rates[0]:.1f} | {macro_f1(gold, own):.3f}"
        print(f"| {model} | {figures} | {gap(*data):+.3f} ({low:+.3f} to {high:+.3f}) |")


main(*sys.argv[1:])
