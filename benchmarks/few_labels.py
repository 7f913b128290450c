"""Train `custom` on samples of four public sets, and score each model on the set's own dev rows.

Flags that this script does not know go to `hf-detect train`. Each run adds a line to the results file, and a run
that is there already is skipped. The time is the CPU time from the command to a saved model.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline, make_union

from benchmarks.measuring import checked_out, measured
from benchmarks.peers import SCRIPTS
from hf_detect import evaluate
from hf_detect.data.io.reader import read_examples
from tests.support.commands import ROOT, metrics_of, words
from tests.support.rows import write_csv, write_jsonl

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The file, its column of labels, and the negative class.
SETS = {
    "edos": ("edos/{}.csv", "label_sexist", "not sexist"),
    "convabuse": ("convabuse/{}.jsonl", "abusive", "NO"),
    "md-agreement": ("lewidi/MD-Agreement_{}.json", "hard_label", "0"),
    "hs-brexit": ("lewidi/HS-Brexit_{}.json", "hard_label", "0"),
    "armis": ("lewidi/ArMIS_{}.json", "hard_label", "0"),
}


def rows_of(data, name, split):
    file, column, _ = SETS[name]
    examples = read_examples(data / file.format(split), ["text"])
    return [{"text": example.text, "label": example.row.get(column)} for example in examples]


def drawn(rows, labels, draw):
    return random.Random(draw).sample(rows, len(rows) if labels == "all" else int(labels))


def tfidf_macro_f1(train_rows, dev_rows, negative_label):
    """Fit TF-IDF on all drawn rows, and flag the same fraction of the dev rows as is positive among them."""

    def labelled(rows):
        votes = [row["label"] if isinstance(row["label"], list) else [row["label"]] for row in rows]
        shares = np.array([np.mean([vote != negative_label for vote in of_row]) for of_row in votes])
        return np.array([row["text"] for row in rows])[shares != 0.5], shares[shares != 0.5] > 0.5

    features = make_union(
        TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    texts, is_positive = labelled(train_rows)
    model = make_pipeline(features, LogisticRegression(C=10, class_weight="balanced", solver="liblinear"))
    dev_texts, truth = labelled(dev_rows)
    scores = model.fit(texts, is_positive).decision_function(dev_texts)
    return f1_score(truth, scores > np.quantile(scores, 1 - is_positive.mean()), average="macro")


def cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def setfit_run(options, flags, name, labels, draw, folder):
    """SetFit with the 20 pairs for each row of its paper. The set must have no votes."""
    dev_rows = rows_of(options.data, name, "dev")
    train_rows = drawn(rows_of(options.data, name, "train"), labels, draw)
    files = write_csv(folder / "train.csv", train_rows), write_csv(folder / "dev.csv", dev_rows)
    script = [options.setfit.absolute(), SCRIPTS / "with_setfit.py"]
    before = cpu_seconds()
    measured(words(*script, "train", "model", *files, MINILM, json.dumps({"num_iterations": 20})), cwd=folder)
    seconds = cpu_seconds() - before
    printed = subprocess.check_output(words(*script, "predict", "model", files[1]), cwd=folder, text=True)
    answers = json.loads(printed.splitlines()[-1])
    return {
        "seconds": round(seconds, 1),
        "macro_f1": f1_score([row["label"] for row in dev_rows], answers, average="macro"),
    }


def one_run(options, flags, name, labels, draw, folder):
    backbone = options.backbone or (MULTILINGUAL_MINILM if name == "armis" else MINILM)
    train_rows = drawn(rows_of(options.data, name, "train"), labels, draw)
    train_file = write_jsonl(folder / "train.jsonl", train_rows)
    model = folder / "model"
    code = checked_out(options.commit, folder / "code") if options.commit else ROOT
    settings = {"model_name_or_path": backbone, "train_file": train_file, "negative_label": SETS[name][2]}
    command = words(sys.executable, "-m", "hf_detect", "train", "custom", *flags, **settings, output_dir=model)
    before = cpu_seconds()
    measured(command, cwd=code)
    seconds = cpu_seconds() - before
    printed = metrics_of(model)
    dev_rows = rows_of(options.data, name, "dev")
    on_dev = evaluate(model, dev_rows)
    return {
        "seconds": round(seconds, 1),
        "macro_f1": on_dev["macro_f1"],
        "roc_auc": on_dev["roc_auc"],
        "recall": on_dev["caught"]["rate"],
        "printed_macro_f1": printed["macro_f1"],
        "printed_interval": printed["heads"]["label"]["intervals"]["macro_f1"],
        "collapsed": bool(printed.get("collapse")),
        "tfidf": tfidf_macro_f1(train_rows, dev_rows, SETS[name][2]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path, help="The folder that holds the sets.")
    parser.add_argument("results", type=Path, help="A JSON Lines file.")
    parser.add_argument("--cells", nargs="+", required=True, metavar="SET:LABELS", help="Such as edos:200 armis:all.")
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--backbone", help="By default the MiniLM that suits the language.")
    parser.add_argument("--commit", help="Train with the code of this commit.")
    parser.add_argument("--setfit", type=Path, metavar="PYTHON", help="Train SetFit, which this Python has installed.")
    options, flags = parser.parse_known_args()
    for cell in options.cells:
        for draw in options.draws:
            run = {"cell": cell, "draw": draw, "backbone": options.backbone, "commit": options.commit, "flags": flags}
            if options.setfit:
                run["flags"] = ["SetFit"]
            lines = options.results.read_text().splitlines() if options.results.exists() else []
            if any(run.items() <= json.loads(line).items() for line in lines):
                continue
            with tempfile.TemporaryDirectory() as folder:
                line = json.dumps(
                    run
                    | (setfit_run if options.setfit else one_run)(options, flags, *cell.split(":"), draw, Path(folder))
                )
            print(line, flush=True)
            with options.results.open("a") as file:
                print(line, file=file)


if __name__ == "__main__":
    main()
