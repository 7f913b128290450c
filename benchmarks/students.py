"""Models' speed against the first one's, without loading: python -m benchmarks.students POSTS MODEL..."""

import sys
import time
from statistics import median

from hf_detect import Detector
from hf_detect.data.io.reader import read_examples

ROUNDS = 3


def rate_of(detector, texts):
    start = time.perf_counter()
    detector.predict(texts)
    return len(texts) / (time.perf_counter() - start)


def main(posts_file, *models):
    texts = [example.text for example in read_examples(posts_file, ["text"])]
    detectors = list(map(Detector.from_pretrained, models))
    rounds = [[rate_of(detector, texts) for detector in detectors] for _ in range(ROUNDS)]
    rates = list(map(median, zip(*rounds, strict=True)))
    for model, rate in zip(models, rates, strict=True):
        print(f"{model}: {rate:.0f} posts/s, {rate / rates[0]:.1f} times the first")


if __name__ == "__main__":
    main(*sys.argv[1:])
