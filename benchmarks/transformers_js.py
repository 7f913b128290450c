"""Check that a stock export gives the same scores under transformers.js in Node as under transformers.

It needs `node` and `npm`, and installs transformers.js into a temporary folder.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from transformers import pipeline

from hf_detect import train
from hf_detect.tasks.pan.task import SAMPLE
from hf_detect.workflows.export import export
from hf_detect.workflows.exporting.agreement import FLOAT_TOLERANCE

PACKAGE = "@huggingface/transformers@4.3.2"
SCRIPT = """
import { readFileSync } from "node:fs";
import { env, pipeline } from "@huggingface/transformers";

env.allowRemoteModels = false;
const detect = await pipeline("text-classification", process.argv[2], { dtype: "fp32" });
const answers = [];
for (const text of JSON.parse(readFileSync(0, "utf8"))) answers.push(await detect(text, { top_k: null }));
console.log(JSON.stringify(answers));
"""
EVASIVE_TEXTS = ["Ｓｅｅ the\n\n riv\u200ber, @name: HTTPS://example.org", "What a s t u p i d, 5tup1d \u0430pple."]
# transformers.js truncates a longer text in another way.
MAX_WORDS = 30


def scores_of(answer: list[dict]) -> dict[str, float]:
    """Return each class's score, from a pipeline's answer for one text."""
    return {entry["label"]: entry["score"] for entry in answer}


def main() -> None:
    """Export a model, score texts under both libraries, and fail if they differ."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="A finished model. By default one is trained on the packaged sample.")
    model = parser.parse_args().model
    texts = [" ".join(json.loads(line)["text"].split()[:MAX_WORDS]) for line in Path(SAMPLE).read_text().splitlines()]
    texts += EVASIVE_TEXTS
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if model is None:
            model = folder / "model"
            options = {"model_name_or_path": "sentence-transformers/all-MiniLM-L6-v2", "learning_rate": 1e-4}
            train("pan", train_file=str(SAMPLE), max_steps=12, max_length=64, output_dir=model, **options)
        export(model, output=folder / "stock", format="transformers", check_file=[{"text": text} for text in texts])
        (folder / "check.mjs").write_text(SCRIPT)
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", name, PACKAGE], check=True)
        command = ["node", str(folder / "check.mjs"), str(folder / "stock")]
        node = subprocess.run(command, input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True)
        in_node = map(scores_of, json.loads(node.stdout.splitlines()[-1]))
        detect = pipeline("text-classification", model=str(folder / "stock"), trust_remote_code=False, device="cpu")
        in_python = map(scores_of, detect(texts, top_k=None))
    pairs = zip(in_node, in_python, strict=True)
    difference = max(abs(first[label] - second[label]) for first, second in pairs for label in second)
    print(f"On {len(texts)} texts, the scores differ by up to {difference:.2g}.")
    sys.exit(0 if difference <= FLOAT_TOLERANCE else 1)


if __name__ == "__main__":
    main()
