"""Fill the augmentation cache with Apertium's round trips: python -m benchmarks.apertium FILE SEED...

A run with `--translation_model "apertium-{source}-{target}"` then finds them, and loads no model.
"""

import subprocess
import sys

from hf_detect.data.cleaning import build_cleaner, clean_texts
from hf_detect.data.io.reader import read_examples
from hf_detect.generation import augmentation

CODES = {"en": "eng", "es": "spa"}
# The cache goes by the cleaned text: `cleaning` and `undo_evasion` as in our default, and in the EXIST paper.
CLEANINGS = [("whitespace", True), ("letters", False)]


def translate(texts, source, target):
    command = ["apertium", "-u", f"{CODES[source]}-{CODES[target]}"]
    done = subprocess.run(command, input="\n\n".join(texts), capture_output=True, encoding="utf-8", check=True)
    return [" ".join(text.split()) for text in done.stdout.split("\n\n")]


def main(data, *seeds):
    translate.cache_name = "apertium-{source}-{target}"
    rows = read_examples(data, ["text"])
    texts = [text for cleaning in CLEANINGS for text in clean_texts(rows, build_cleaner(*cleaning)) if text]
    augmentation.BATCH_TEXTS = len(texts)  # starting Apertium takes longer than translating
    for seed in map(int, seeds):
        variants = augmentation.augment(texts, ["code_switch", "back_translation"], translator=translate, seed=seed)
        for method, rewritten in variants.items():
            print(f"seed {seed}, {method}: {augmentation.describe_unchanged(texts, rewritten)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
