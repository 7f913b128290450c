"""`make demo`: a detector from the prose of Python's language reference, which people wrote and every machine has."""

import json
import re
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

from hf_detect import Detector, main

OUTPUT = Path("out/demo")
PASSAGES = 200
SHOWN = 3
MODEL_WRITTEN = [
    "Decorators are a powerful and flexible feature that allows you to enhance the behavior of your functions. By "
    "leveraging them effectively, you can write cleaner, more maintainable code and ensure that your programs remain "
    "easy to understand.",
    "Exception handling is an essential part of writing robust programs. It helps developers manage unexpected "
    "situations gracefully, providing meaningful feedback to users while keeping the application stable and reliable.",
    "When a generator function is called, it returns an iterator without running the body. Each call to next() resumes "
    "the body until the following yield, and local variables keep their values from one call to the next.",
]


def passages() -> list[str]:
    """Return the distinct paragraphs of prose in the language reference, without its code or tables."""
    prose = []
    for topic in topics.values():
        for block in topic.split("\n\n"):
            words = block.split()
            paragraph = " ".join(words)
            if re.fullmatch(r"[A-Z][^|=>*]*\.", paragraph) and 25 <= len(words) <= 60:
                # The quotation marks stand for markup, and would give the originals away.
                prose.append(paragraph.replace('"', ""))
    return list(dict.fromkeys(prose))


if __name__ == "__main__":
    human = passages()
    Random(0).shuffle(human)
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "python-reference.json")
        archive.write_text(json.dumps([{"text": text} for text in human[:PASSAGES]]))
        flags = ["--generator", "HuggingFaceTB/SmolLM2-135M-Instruct", "--genre", "paragraph of Python documentation"]
        flags += ["--target_fpr", "0.05", "--concurrency", "64", "--output", str(OUTPUT), *sys.argv[1:]]
        status = main(["build", str(archive), *flags])
        if status:
            sys.exit(status)

    print("\nVerdicts on unseen texts, with the score for a machine. The last three are by another, larger model.")
    authors = dict.fromkeys(human[-SHOWN:], "a person") | dict.fromkeys(MODEL_WRITTEN, "a model")
    predictions = Detector.from_pretrained(OUTPUT / "model").predict(list(authors))
    for (text, author), prediction in zip(authors.items(), predictions, strict=True):
        answer = prediction["heads"]["machine"]
        verdict = f"{answer['label'] or 'uncertain':9} {answer['scores']['machine']:4.0%}"
        print(f"  by {author:8}  ->  {verdict}  {text[:60]}...")
    print(f"\nThe report is in {OUTPUT / 'report' / 'report.html'}")
