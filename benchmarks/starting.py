"""`predict` on one text, against importing torch and transformers: python -m benchmarks.starting MODEL..."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measuring import measured

IMPORTS = "import torch; from transformers import AutoModel, pipeline"
ROUNDS = 5


def main(*models):
    with tempfile.TemporaryDirectory() as scratch:
        text = Path(scratch, "text.csv")
        text.write_text("text\nOne short post that is to be judged.\n")
        commands = {"imports": ["-c", IMPORTS]}
        for model in models:
            commands[model] = ["-m", "hf_detect", "predict", model, text]
        rounds = [
            {name: measured([sys.executable, *command]) for name, command in commands.items()} for _ in range(ROUNDS)
        ]
    seconds = {name: median(results[name][0] for results in rounds) for name in commands}
    for name in commands:
        ratio = seconds[name] / seconds["imports"]
        print(f"{name}: {seconds[name]:.2f} s, {ratio:.2f} times the imports, {rounds[-1][name][1] >> 20} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
