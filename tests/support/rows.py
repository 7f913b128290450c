"""Synthetic rows in which a cue word gives the label away, so that tiny models can learn them."""

import csv
import json
import random

FILLER = ["the", "a", "river", "stone", "window", "paper", "green", "slowly", "under", "morning", "niño", "qué", "año"]
CUES = ["apple", "bridge", "candle", "desert", "engine", "forest"]
CORPUS = [" ".join(random.Random(seed).sample(FILLER + CUES, 12)) + " . ; ? : ! ," for seed in range(60)]
CATEGORIES = [
    "IDEOLOGICAL-INEQUALITY",
    "STEREOTYPING-DOMINANCE",
    "OBJECTIFICATION",
    "SEXUAL-VIOLENCE",
    "MISOGYNY-NON-SEXUAL-VIOLENCE",
]


def cued_text(rng, *cues):
    words = rng.choices(FILLER, k=rng.randint(4, 14)) + [CUES[cue] for cue in cues] * 3
    rng.shuffle(words)
    return " ".join(words)


def pan_rows(count, seed=0, noise=0.0):
    rng = random.Random(seed)
    labels = [(0, 1, 2, 0, 3, 4, 5)[index % 7] for index in range(count)]
    cues = [rng.randrange(6) if rng.random() < noise else label for label in labels]
    return [{"text": cued_text(rng, cue), "label": label} for cue, label in zip(cues, labels, strict=True)]


def topic_rows(count, seed=0, topics=("fruit", "road", "light")):
    """Each topic has the cue at its position."""
    rng = random.Random(seed)
    return [{"text": cued_text(rng, row % len(topics)), "label": topics[row % len(topics)]} for row in range(count)]


def sentence(rng, is_machine):
    """A machine's has cue words all through it."""
    words = rng.choices(CUES if is_machine else FILLER[2:10], k=rng.randint(10, 14))
    return " ".join(words) + "."


def span_row(rng, authors):
    """One sentence for each letter of `authors`, which is `h` or `m`."""
    text, spans = "", []
    for author in authors:
        start, text = len(text), text + sentence(rng, author == "m") + " "
        if author == "m":
            is_going_on = spans and spans[-1]["end"] == start - 1
            spans.append({"start": spans.pop()["start"] if is_going_on else start, "end": len(text) - 1})
    return {"text": text.strip(), "spans": spans}


def span_rows(count, seed=0):
    """As in public sets, the machine only ever continues a human's start."""
    rng = random.Random(seed)
    return [span_row(rng, ("hhhhh", "hhmmm", "hhhh", "hmmm")[row % 4]) for row in range(count)]


def machine_rows(count, seed=0):
    rng = random.Random(seed)
    return [
        {"id": f"t{row}", "text": span_row(rng, "hm"[row % 2] * 4)["text"], "label": row % 2} for row in range(count)
    ]


def exist_items(count, seed=0):
    rng, items = random.Random(seed), {}
    for index in range(count):
        cue, key = index % 6, str(100_000 * (seed + 1) + index)
        sexist = [rng.random() < (0.85 if cue < 3 else 0.1) for _ in range(6)]
        intention = ["DIRECT", "REPORTED", "JUDGEMENTAL"][cue % 3]
        items[key] = {
            "id_EXIST": key,
            "lang": rng.choice(["en", "es"]),
            "tweet": "@someone " + cued_text(rng, cue),
            "labels_task1_1": ["YES" if vote else "NO" for vote in sexist],
            "labels_task1_2": [rng.choice([intention] * 8 + ["DIRECT", "UNKNOWN"]) if vote else "-" for vote in sexist],
            "labels_task1_3": [
                sorted({CATEGORIES[cue % 5], rng.choice(CATEGORIES)}) if vote else ["-"] for vote in sexist
            ],
        }
    return items


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_json(path, content):
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_jsonl(path):
    with path.open(encoding="utf-8") as file:
        return list(map(json.loads, file))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))
