"""Train a detector on your own labelled file, with one head for each label column.

    accelerate launch recipes/custom.py --train_file rows.csv --text_column text --label_columns a b --output_dir out

This is `hf-detect train custom`. A config can add a hierarchy, weights and auxiliary heads: see docs/own-data.md.
"""

import sys

from hf_detect import main

if __name__ == "__main__":
    sys.exit(main(["train", "custom", *sys.argv[1:]]))
