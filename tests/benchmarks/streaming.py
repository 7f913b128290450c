"""Time and peak memory of `predict` as a file grows, on Linux: python -m tests.benchmarks.streaming"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.backbones import save_backbone
from tests.support.commands import run, words
from tests.support.rows import pan_rows, write_csv

# A child's peak starts from its parent's, so a small process stands between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

with tempfile.TemporaryDirectory() as scratch:
    folder, rows = Path(scratch), pan_rows(100_000)
    (folder / "backbone").mkdir()
    flags = {"model_name_or_path": save_backbone("roberta", folder / "backbone"), "max_steps": 1}
    run("train", "pan", **flags, train_file=write_csv(folder / "train.csv", rows[:70]), output_dir=folder / "model")
    for count in (1, 10_000, 100_000):
        source, output = write_csv(folder / f"{count}.csv", rows[:count]), folder / f"{count}.jsonl"
        command = words(sys.executable, "-m", "hf_detect", "predict", folder / "model", source, output=output)
        start = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", MEASURED, *command]))
        print(f"{count:,} rows: {time.perf_counter() - start:.1f} s, {peak >> 10} MiB")
