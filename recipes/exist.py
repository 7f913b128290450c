"""Train an EXIST sexism detector: the paper's system for one subtask, or by default one model for all three.

    accelerate launch recipes/exist.py --config recipes/configs/exist-all.yaml \
        --train_file EXIST2025_training.json --dev_file EXIST2025_dev.json --test_file EXIST2025_test_clean.json

This is `hf-detect train exist`. Its heads, losses and defaults are in hf_detect/tasks/exist.py.
"""

import sys

from hf_detect import main

if __name__ == "__main__":
    sys.exit(main(["train", "exist", *sys.argv[1:]]))
