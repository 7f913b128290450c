"""Ours against stock transformers, on the same rows, backbone and batch size. Run it on an idle machine.

Each contender runs in a separate process, so that its peak memory can be measured.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile

from hf_detect.cli.program import TORCH_ENVIRONMENT

TRAINING = ["stock", "tuned stock", "ours"]
PREDICTION = ["pipeline", "ours", "ours, ONNX", "ours, ONNX int8"]
AUGMENTATION = ["fill-mask for each mask", "ours"]


def measure(job, **options):
    print(f"{job}: {options}", file=sys.stderr)
    command = [sys.executable, "-m", "benchmarks.jobs", job, json.dumps(options)]
    # `hf-detect` sets this for itself, which a job that has imported torch can no longer do.
    environment = TORCH_ENVIRONMENT if options.get("contender", "").startswith("ours") else {}
    done = subprocess.run(command, capture_output=True, text=True, env=environment | os.environ)
    if done.returncode:
        sys.exit(done.stderr[-4000:])
    return json.loads(done.stdout.splitlines()[-1])


def table(title, header, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] + ["--:"] * (len(header) - 1), *rows)]
    print("", title, "", *lines, sep="\n", flush=True)


def training(data, backbone, steps, batch_size, device):
    options = {"data": data, "backbone": backbone, "steps": steps, "batch_size": batch_size}
    results = {name: measure("train", contender=name, **options) for name in TRAINING}
    stock = results["stock"]
    tuned = results["tuned stock"]
    rows = [
        [
            name,
            f"{result['rate']:.0f}",
            f"{result['rate'] / stock['rate']:.2f}",
            f"{result['rate'] / tuned['rate']:.2f}",
            f"{result['memory'] / 2**30:.2f}",
            f"{result['memory'] / stock['memory']:.0%}",
            f"{result['flops'] / device[result['precision']]:.0%} of {result['precision']}",
        ]
        for name, result in results.items()
    ]
    header = ["Training", "Tokens/s", "Over stock", "Over tuned", "Peak GiB", "Of stock's", "Of the matmul rate"]
    table(f"{backbone}, {steps} steps of {batch_size} rows", header, rows)


def profile(data, backbone, steps, batch_size):
    fractions = measure(
        "train", contender="ours", data=data, backbone=backbone, steps=steps, batch_size=batch_size, profiled=True
    )
    del fractions["memory"]
    rows = [[kind, f"{fraction:.0%}"] for kind, fraction in fractions.items()]
    table(f"{backbone}, {steps} steps", ["Our time", "Fraction"], rows)


def compare(job, contenders, **options):
    results = {name: measure(job, contender=name, **options) for name in contenders}
    base = results[contenders[0]]["rate"]
    rows = [
        [name, f"{result['rate']:.0f}", f"{result['rate'] / base:.2f}", f"{result['memory'] / 2**30:.2f}"]
        for name, result in results.items()
    ]
    table(f"{options['backbone']}, {options['rows']} rows", [job.title(), "Tokens/s", "Ratio", "Peak GiB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", default="", help="A file with a `text` column of long texts.")
    parser.add_argument("--tweets", default="", help="A file with a `text` column of short texts.")
    parser.add_argument("--document_backbone", default="distilbert/distilroberta-base")
    parser.add_argument("--tweet_backbone", default="FacebookAI/xlm-roberta-base")
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--scale", type=int, default=1, help="Multiplies steps and rows, for a fast device.")
    parser.add_argument("--only", nargs="+", default=["train", "profile", "predict", "augment"])
    options = parser.parse_args()
    if not options.documents and not options.tweets:
        parser.error("give --documents, --tweets or both")

    device = measure("device")
    rates = ", ".join(f"{device[name] / 1e9:.0f} GFLOP/s in {name}" for name in ("fp32", "bf16") if name in device)
    print(f"{device['name']}. Matrix multiplication: {rates}.")
    workloads = [
        (options.documents, options.document_backbone, 6, 96),
        (options.tweets, options.tweet_backbone, 12, 512),
    ]
    for data, backbone, steps, rows in workloads:
        if not data:
            continue
        if "train" in options.only:
            training(data, backbone, steps * options.scale, options.batch_size, device)
        if "profile" in options.only:
            profile(data, backbone, steps // 2 * options.scale, options.batch_size)
        if "predict" in options.only:
            with tempfile.TemporaryDirectory() as folder:
                measure("prepare", data=data, backbone=backbone, folder=folder)
                compare("predict", PREDICTION, data=data, backbone=backbone, rows=rows * options.scale, folder=folder)
    if options.tweets and "augment" in options.only:
        compare("augment", AUGMENTATION, data=options.tweets, backbone=options.tweet_backbone, rows=64 * options.scale)


if __name__ == "__main__":
    main()
