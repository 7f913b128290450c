"""`predict` with a tiny model as a file grows, on Linux: python -m benchmarks.streaming POSTS [COMMIT]

The model has RoBERTa's tokenizer, and no two rows are alike. With a commit, that one is timed too. Each
commit makes its own export of the same model.
"""

import os
import sys
import tempfile
from pathlib import Path

from transformers import AutoConfig, AutoModel, AutoTokenizer

from benchmarks.measuring import checked_out, measured
from hf_detect.data.io.reader import read_examples
from tests.support.backbones import SIZE
from tests.support.commands import ROOT, words
from tests.support.rows import pan_rows, write_csv

BACKBONE = "FacebookAI/roberta-base"
COMPARED_ROWS = 100_000


def hf_detect(code, *arguments, **flags):
    command = words(sys.executable, "-m", "hf_detect", *arguments, **flags)
    return measured(command, cwd=code, env=os.environ | {"PYTHONPATH": str(code)})


def main(folder, posts_file, commit=None):
    posts = [example.text for example in read_examples(posts_file, ["text"])]
    earlier = checked_out(commit, folder / "earlier") if commit else None
    AutoModel.from_config(AutoConfig.from_pretrained(BACKBONE, **SIZE)).save_pretrained(folder / "backbone")
    AutoTokenizer.from_pretrained(BACKBONE).save_pretrained(folder / "backbone")
    flags = {"model_name_or_path": folder / "backbone", "train_file": write_csv(folder / "train.csv", pan_rows(70))}
    hf_detect(earlier or ROOT, "train", "pan", **flags, max_steps=1, output_dir=folder / "model")
    runs = [("now", ROOT, folder / "model")]
    if commit:
        runs.append((commit, earlier, folder / "model"))
    for name, code, model in list(runs):
        hf_detect(code, "export", model, output=folder / f"export-{name}")
        runs.append((f"{name}, exported", code, folder / f"export-{name}"))
    for count in (1, COMPARED_ROWS, 10 * COMPARED_ROWS):
        rows = [{"text": f"{posts[row % len(posts)]} {row // len(posts)}"} for row in range(count)]
        source = write_csv(folder / "posts.csv", rows)
        output = folder / "answers.jsonl"
        for name, code, model in runs:
            if code == ROOT or count <= COMPARED_ROWS:
                seconds, peak = hf_detect(code, "predict", model, source, output=output)
                print(f"{count:,} rows, {name}: {seconds:.1f} s, {peak >> 20} MiB", flush=True)
                output.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
