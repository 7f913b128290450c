"""Train the PAN authorship detector: a six-way head and five binary heads on one backbone.

    accelerate launch recipes/pan.py --config recipes/configs/pan-roberta-base.yaml \
        --train_file train.jsonl --dev_file dev.jsonl --test_file test.jsonl

This is `hf-detect train pan`. Its heads, losses and defaults are in hf_detect/tasks/pan.py.
"""

import sys

from hf_detect import main

if __name__ == "__main__":
    sys.exit(main(["train", "pan", *sys.argv[1:]]))
