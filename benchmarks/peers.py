"""Ours against other toolkits, on the same EDOS rows and backbone. Run it on an idle machine.

Each peer has a separate environment, which is given by its Python. The time is from the command to a saved model.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from sklearn.metrics import f1_score

from benchmarks.measuring import measured
from hf_detect import Detector
from hf_detect.data.io.reader import read_examples
from tests.support.commands import words
from tests.support.rows import write_csv

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
ROWS = 4000
SCRIPTS = Path(__file__).with_name("peer_scripts")


def rows_of(file):
    return [
        {"text": example.text, "label": example.row.get("label_sexist")} for example in read_examples(file, ["text"])
    ]


def peer(python, name, files, model, settings):
    script = [python, SCRIPTS / f"with_{name}.py"]
    seconds, peak = measured(words(*script, "train", model, *files, BACKBONE, json.dumps(settings)), cwd=model.parent)
    printed = subprocess.check_output(words(*script, "predict", model, files[1]), cwd=model.parent, text=True)
    return seconds, peak, json.loads(printed.splitlines()[-1])


def ours(files, model, settings):
    flags = {"model_name_or_path": BACKBONE, "train_file": files[0], "dev_file": files[1], "output_dir": model}
    seconds, peak = measured(words(sys.executable, "-m", "hf_detect", "train", "custom", **flags, **settings))
    predictions = Detector.from_pretrained(model).predict(files[1])
    return seconds, peak, [prediction["heads"]["label"]["label"] for prediction in predictions]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_file")
    parser.add_argument("dev_file")
    parser.add_argument("--ludwig", metavar="PYTHON")
    parser.add_argument("--setfit", metavar="PYTHON")
    parser.add_argument("--setfit_steps", type=int, nargs="+", default=[500, 3000], help="One run for each.")
    parser.add_argument("--epochs", type=int, nargs="*", default=[1, 2, 3], help="One run of ours for each.")
    options = parser.parse_args()
    tuned = {"learning_rate": 1e-4, "batch_size": 32}
    plain = {"learning_rate": 1e-4, "mean_pooling": False, "fit_thresholds": False}
    runs = [("ours", plain | {"num_train_epochs": epochs}) for epochs in options.epochs]
    if options.ludwig:
        runs += [("ludwig", {}), ("ludwig", tuned)]
    if options.setfit:
        runs += [("setfit", {"max_steps": steps}) for steps in options.setfit_steps]

    train = random.Random(0).sample(rows_of(options.train_file), ROWS)
    dev = rows_of(options.dev_file)
    print("| Toolkit | Settings | Seconds | Peak GiB | Dev macro F1 |\n|---|---|--:|--:|--:|")
    for name, settings in runs:
        with tempfile.TemporaryDirectory() as folder:
            files = write_csv(Path(folder, "train.csv"), train), write_csv(Path(folder, "dev.csv"), dev)
            model = Path(folder, "model")
            if name == "ours":
                seconds, peak, labels = ours(files, model, settings)
            else:
                python = Path(getattr(options, name)).absolute()
                seconds, peak, labels = peer(python, name, files, model, settings)
        f1 = f1_score([row["label"] for row in dev], labels, average="macro")
        print(f"| {name} | {settings} | {seconds:.0f} | {peak / 2**30:.1f} | {f1:.3f} |", flush=True)


if __name__ == "__main__":
    main()
