"""Whatever pandas and `datasets` write comes back as the same texts, ids and targets."""

import random

import numpy as np
import pandas
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value

from hf_detect import InputError, evaluate, train
from hf_detect.data.io.reader import read_examples
from tests.support.reading import inspected, targets
from tests.support.rows import topic_rows, write_csv

NAMES = ["toxic", "it's ok", 'say "no"', "a, b", "año", "NA"]
WORDS = ["null", "a,b", "semi;colon", '"quoted"', "two\nlines", "tab\there", "niño", "你好", "[1]", "text", "1e5"]
PANDAS = {
    **{
        f"rows.csv{packing}": lambda frame, path: frame.to_csv(path)
        for packing in ("", ".gz", ".bz2", ".xz", ".zip", ".tar.gz")
    },
    "rows.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    **{
        f"{orient}.json": lambda frame, path: frame.to_json(path, orient=path.stem)
        for orient in ("columns", "index", "records", "split", "table")
    },
    "rows.jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "rows.xlsx": pandas.DataFrame.to_excel,
    "rows.parquet": pandas.DataFrame.to_parquet,
    "rows.feather": pandas.DataFrame.to_feather,
    "rows.orc": pandas.DataFrame.to_orc,
}
DATASETS = {
    "set.csv": Dataset.to_csv,
    "set.json": Dataset.to_json,
    "set.parquet": Dataset.to_parquet,
    "saved": Dataset.save_to_disk,
}


def random_table(seed):
    """The rows, and the targets that they stand for."""
    rng = random.Random(seed)
    classes, tags, size = rng.sample(NAMES, 3), rng.sample(NAMES[:3] + NAMES[4:], 3), rng.randint(6, 14)
    weights = [[rng.randint(1, 999) for _ in range(3)] for _ in range(size)]
    columns = {
        "id": [f"{seed}-{number:03}" for number in range(size)],
        "text": [" ".join(rng.choices(WORDS, k=rng.randint(1, 5))) for _ in range(size)],
        "class": [*classes, *rng.choices([*classes, None], k=size - 3)],
        "tags": [tags, *(rng.sample(tags, rng.randint(0, 3)) for _ in range(size - 1))],
        "vector": [[round(weight / sum(row), 4) for weight in row[:2]] for row in weights],
    }
    columns["vector"] = [[*row, round(1 - sum(row), 4)] for row in columns["vector"]]
    return columns, {
        "class": [name and {name: 1} for name in columns["class"]],
        "tags": [dict.fromkeys(row, 1) for row in columns["tags"]],
        "vector": [{str(place): share for place, share in enumerate(row) if share} for row in columns["vector"]],
    }


@pytest.mark.parametrize("seed", range(6))
def test_random_tables_in_every_format(seed, tmp_path):
    columns, expected = random_table(seed)
    frame, dataset = pandas.DataFrame(columns), Dataset.from_dict(columns)
    if seed % 2:  # as it comes back from Parquet or a Dataset
        frame = frame.assign(
            tags=[np.array(row, dtype=object) for row in columns["tags"]], vector=list(np.array(columns["vector"]))
        )
    for name, write in (PANDAS | DATASETS).items():
        write(frame if name in PANDAS else dataset, tmp_path / name)
        examples = read_examples(tmp_path / name, ["text"])
        assert [(example.id, example.text) for example in examples] == list(
            zip(columns["id"], columns["text"], strict=True)
        ), name
        assert targets(tmp_path / name, list(expected)) == expected, name


@pytest.mark.parametrize("name", ["set.parquet", "saved", "split"])
def test_a_class_label_gives_its_names_and_minus_one_is_no_label(name, tmp_path):
    labels = ClassLabel(names=["toxic", "ok"])
    features = Features(text=Value("string"), label=labels, tags=List(labels), meta={"tone": labels})
    rows = [
        {"text": f"note {n}", "label": n % 3 - 1, "tags": [0, 1][: n % 3], "meta": {"tone": n % 2}} for n in range(12)
    ]
    write = DATASETS.get(name, lambda dataset, path: DatasetDict(train=dataset).save_to_disk(path))
    write(Dataset.from_list(rows, features), path := tmp_path / name)
    assert {name: rows[:3] for name, rows in targets(path, ["label", "tags", "meta.tone"]).items()} == {
        "label": [None, {"toxic": 1}, {"ok": 1}],
        "tags": [{}, {"toxic": 1}, {"toxic": 1, "ok": 1}],
        "meta.tone": [{"toxic": 1}, {"ok": 1}, {"toxic": 1}],
    }
    assert inspected(path)["heads"][0]["classes"] == ["toxic", "ok"]


def test_a_folder_of_several_splits_names_them(tmp_path):
    DatasetDict({name: Dataset.from_dict({"text": ["a"]}) for name in ("train", "test")}).save_to_disk(tmp_path)
    with pytest.raises(InputError, match="splits 'train', 'test'. Name one"):
        read_examples(tmp_path, ["text"])


def test_a_model_that_knows_classes_by_their_numbers_still_reads_them(backbone, tmp_path):
    dataset = Dataset.from_list(topic_rows(60)).class_encode_column("label")
    dataset.to_parquet(tmp_path / "rows.parquet")
    numbered = write_csv(tmp_path / "rows.csv", dataset.to_list())
    detector = train(
        "custom",
        model_name_or_path=backbone("roberta"),
        train_file=numbered,
        linear_probe=True,
        output_dir=tmp_path / "model",
    )
    assert evaluate(detector, tmp_path / "rows.parquet") == evaluate(detector, numbered)


def test_an_empty_last_cell_of_a_workbook_is_no_tag_as_in_csv(tmp_path):
    frame = pandas.DataFrame({"text": ["a", "b", "c", "d"], "label": ["x|y", None, "x", "y"]})
    frame.to_excel(tmp_path / "rows.xlsx", index=False)
    assert targets(tmp_path / "rows.xlsx")["label"] == [{"x": 1, "y": 1}, {}, {"x": 1}, {"y": 1}]
