"""`predict` on one text, against importing torch and transformers: python -m benchmarks.starting MODEL..."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measuring import measured

IMPORTS = "import torch; from transformers import AutoModel, pipeline"
ROUNDS = 5

with tempfile.TemporaryDirectory() as scratch:
    (text := Path(scratch, "text.csv")).write_text("text\nOne short post that is to be judged.\n")
    commands = {"imports": ["-c", IMPORTS]} | {own: ["-m", "hf_detect", "predict", own, text] for own in sys.argv[1:]}
    rounds = [{name: measured([sys.executable, *own]) for name, own in commands.items()} for _ in range(ROUNDS)]
seconds = {name: median(own[name][0] for own in rounds) for name in commands}
for name in commands:
    share = seconds[name] / seconds["imports"]
    print(f"{name}: {seconds[name]:.2f} s, {share:.2f} times the imports, {rounds[-1][name][1] >> 20} MiB")
