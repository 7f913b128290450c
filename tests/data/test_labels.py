"""The label format that is inferred for a column, and `hf-detect inspect`, which shows it."""

import json
import re
from dataclasses import fields

import pytest
from transformers import TrainingArguments

from hf_detect import InputError
from tests.support.commands import python, refused, run, words
from tests.support.reading import inspected, targets
from tests.support.rows import topic_rows, write_csv, write_jsonl

THIRD, TWO_THIRDS = 0.33333, 0.66667
VOTES = [{"0": 1}, {"0": TWO_THIRDS, "1": THIRD}, {"0": THIRD, "1": TWO_THIRDS}, {"1": 1}]
SHARES = [{"no": 1}, {"no": 0.8, "yes": 0.2}, {"no": 0.83333, "yes": 0.16667}, {"yes": 1}]
TAGS = [{"0": 1}, {"1": 1, "2": 1}, {}]


def rows_of(cells, column="label"):
    return [{"text": f"note {number}", column: cell} for number, cell in enumerate(cells)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0,0,0", "0,1,0", "1,1,0", "1,1,1"], VOTES),
        (["0; 0; 0", "0; 1; 0", "1; 1; 0", "1"], VOTES),
        (["0 0 0", "0 1 0", "1 1 0", "1 1 1"], VOTES),
        ([[0, 0, 0], [0, 1, 0], [1, 1, 0], [1, 1, 1]], VOTES),
        ([{"0": 1.0, "1": 0.0}, {"0": 0.67, "1": 0.33}, {"0": 0.33, "1": 0.67}, {"1": 1}], VOTES),
        ([{"0": 3}, {"0": 4, "1": 2}, "{'0': 1, '1': 2}", {"0": 0, "1": 5}], VOTES),
        ([{"ann": "0"}, {"a": "0", "b": "0", "c": "1"}, {"a": "1", "b": "0", "c": "1"}, {"b": "1"}], VOTES),
        (["[1. 0.]", "[0.6666667 0.3333333]", [1 / 3, 2 / 3], [0, 1]], VOTES),
        (["0,0", "0,1", "1,1"], [{"0": 1}, {"0": 0.5, "1": 0.5}, {"1": 1}]),
        ([0.0, 0.2, 0.1666666667, 1.0], SHARES),
        (["0", "0,2", "0,166667", "1,0"], SHARES),
        (["0%", "20 %", "16.6667%", "100%"], SHARES),
        ([[1, 0, 0], [0, 0, 1], [0, 1, 0]], [{"0": 1}, {"2": 1}, {"1": 1}]),
        ([[1.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0, 0.0, 0.0]], TAGS),
        ([{"0": True, "1": False}, {"1": 1, "2": 1}, {"0": 0}], TAGS),
        (["['0']", "['1' '2']", "[]"], TAGS),
        (["('0',)", "{np.int64(1), np.int64(2)}", "set()"], TAGS),
        (["array(['0'], dtype=object)", "[1 2]", "()"], TAGS),
        (["(a)", "[deleted]", "{x}"], [{"(a)": 1}, {"[deleted]": 1}, {"{x}": 1}]),
        ([0, 1, -100], [{"0": 1}, {"1": 1}, None]),
        (["very very bad", "ok", "not a, not b"], [{"very very bad": 1}, {"ok": 1}, {"not a, not b": 1}]),
        (["0\n0\n0", "0\n1\n0", "1\n1\n0", "1\n1\n1"], VOTES),
        (["Counter({0: 3})", "Counter({0: 2, 1: 1})", "Counter({1: 2, 0: 1})", "Counter({1: 3})"], VOTES),
        ([[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]] * 2, [{"0": 1}, {"1": 1}] * 2),
        ([b"ok", b"rude"], [{"ok": 1}, {"rude": 1}]),
    ],
    ids=lambda value: str(value[1])[:24],
)
def test_cells(cells, expected):
    assert targets(rows_of(cells))["label"] == expected


@pytest.mark.parametrize(
    ("cells", "setting", "as_vector"),
    [
        ([[1, 0, 0], [0, 1, 1], [0, 0, 0]], {"shares": True, "kind": "multi"}, TAGS),
        (
            [[3, 0, 0], [2, 1, 0], [1, 1, 1]],
            {"shares": True},
            [{"0": 1}, {"0": TWO_THIRDS, "1": THIRD}, dict.fromkeys("012", THIRD)],
        ),
    ],
)
def test_ambiguous_label_formats_are_refused_and_each_has_its_setting(cells, setting, as_vector):
    with pytest.raises(InputError, match="two ways.*shares: true.*votes: true"):
        targets(rows_of(cells))
    assert targets(rows_of(cells), heads=[{"name": "label", **setting}])["label"] == as_vector
    assert targets(rows_of(cells), heads=[{"name": "label", "votes": True}])["label"][0] == {
        "0": TWO_THIRDS,
        str(cells[0][0]): THIRD,
    }


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ([1, 2, 3, 4, 5], "are numbers.*not as a scale"),
        ([1.5, 4], "are numbers"),
        ([-1, 0, 1], r"ignore: \[-1\]"),
        (["rude", "spam", "rude+spam"], r'combinations.*separator: "\+"'),
        (["rude", "spam", "rude and spam"], "combinations"),
        (["a|b", "b|c", "a|c"], "combinations"),
        (["toxic", "toxic|insult", "toxic|threat", "none"], "combinations"),
        (["0", "0.33", "1", "NA"], r"numbers but for 'NA'"),
        (["{rude}", "{rude, spam}"], "look like lists"),
        (["sexist", "not sexist", "self-harm", "threats, plans to harm"], None),
        ([0, 1], None),
    ],
)
def test_suspicious_classes_get_a_warning(cells, warning, tmp_path):
    path = write_csv(tmp_path / "rows.csv", rows_of(cells * 4))
    warnings = inspected(path)["warnings"]
    assert re.search(warning, warnings[0]) if warning else not warnings
    assert not inspected(path, heads='[{"name": "label", "kind": "single"}]')["warnings"]


@pytest.mark.parametrize(
    ("cells", "setting", "expected"),
    [
        ([{"ann": 0, "bo": 0}, {"ann": 1, "bo": 0}], {"votes": True}, {"0": 0.5, "1": 0.5}),
        ([["a", "b"], ["b", "c"], ["a", "c"], ["a", "a"]], {"votes": False}, {"a": 1}),
        (["0", "1", "0,2"], {"separator": ","}, {"0": 1, "2": 1}),
    ],
)
def test_a_likely_label_format_is_announced_with_the_setting_for_the_other(cells, setting, expected, tmp_path):
    path, heads = write_jsonl(tmp_path / "rows.jsonl", rows_of(cells * 4)), [{"name": "label", **setting}]
    [(key, value)] = setting.items()
    assert f"{key}: {json.dumps(value)}" in inspected(path)["warnings"][0]
    assert not inspected(path, heads=json.dumps(heads))["warnings"]
    assert targets(path, heads=heads)["label"][-1] == expected


def test_nested_fields_go_by_dotted_names(tmp_path):
    rows = [
        {
            "post": {"Body": f"note {n}"},
            "meta": {"tone": tone},
            "votes": [{"by": "a", "said": tone}, {"by": "b", "said": "ok"}],
        }
        for n, tone in enumerate(("ok", "rude"))
    ]
    for write, name in ((write_jsonl, "rows.jsonl"), (write_csv, "rows.csv")):
        assert targets(
            write(tmp_path / name, rows), ["meta.tone", "votes.said", "votes.0.said"], text_column="post.body"
        ) == {
            "meta.tone": [{"ok": 1}, {"rude": 1}],
            "votes.said": [{"ok": 1}, {"ok": 0.5, "rude": 0.5}],
            "votes.0.said": [{"ok": 1}, {"rude": 1}],
        }
    assert "'post.Body'" in refused("inspect", tmp_path / "rows.jsonl")


def test_votes_and_their_rounded_shares_give_the_same_targets():
    rows = [{"text": f"note {yes}", "annotations": ",".join("1" * yes + "0" * (6 - yes))} for yes in range(7)]
    rows = [row | {"soft_label": {"0": round(1 - yes / 6, 2), "1": round(yes / 6, 2)}} for yes, row in enumerate(rows)]
    by_column = targets(rows, ["annotations", "soft_label"])
    assert by_column["annotations"] == by_column["soft_label"]
    assert by_column["soft_label"][1] == {"0": 0.83333, "1": 0.16667}


def test_training_prints_what_inspect_does(backbone, tmp_path):
    rows = [
        row | {"label": [row["label"], row["label"], "road"], "group": n % 10} for n, row in enumerate(topic_rows(30))
    ]
    files = {"dev_file": write_jsonl(tmp_path / "dev.jsonl", rows[:3])}
    path = write_jsonl(tmp_path / "rows.jsonl", [*rows, rows[0] | {"label": ["light"] * 2}])
    shown = run("inspect", path, **files, learning_rate=1)
    assert re.search(
        r"(?s)31 labelled texts.*words.* 10  fruit.*agree on 35% .* kappa is 0\.\d\d, with 2 to 3 votes", shown.out
    )
    assert re.search(r"(?s)repeat with another label: 2 of 31.*among its training rows.*3 of 3", shown.err)
    log = run(
        "train",
        "custom",
        train_file=path,
        **files,
        model_name_or_path=backbone("roberta"),
        max_steps=1,
        output_dir=tmp_path / "out",
    ).err
    assert all(line in log for line in (shown.out + shown.err).splitlines())
    assert inspected(path, **files)["warnings"] == shown.err.splitlines()
    assert "meant 'label_columns'" in refused("inspect", path, label_colums="a")


@pytest.mark.parametrize(
    "flags",
    [
        ["--bogus", "3"],
        ["--learning_rate", "1", "--learning-rat=2"],
        ["--learning_rate", "fast"],
        ["--no_label_columns"],
        ["other.csv"],
        ["--config", "run.yaml"],
    ],
    ids=" ".join,
)
def test_inspect_refuses_what_train_refuses(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "rows.csv", topic_rows(30))
    (tmp_path / "run.yaml").write_text("learning_rate: 3e-5\nbogus: 3")
    expected = refused("train", "custom", *flags, train_file="rows.csv", output_dir="out")
    assert refused("inspect", "rows.csv", *flags) == expected


def test_a_class_is_one_however_its_accent_is_encoded():
    assert targets(rows_of(["caf\u00e9", "caf\u00e9", "cafe\u0301", "tea"]))["label"] == [
        *[{"café": 1}] * 3,
        {"tea": 1},
    ]


def test_inspect_takes_every_flag_of_training_arguments(tmp_path):
    values = {field.name: next(iter(field.metadata.get("choices", "1"))) for field in fields(TrainingArguments)}
    del values["liger_kernel_config"], values["parallelism_config"]  # objects, which no flag can give
    flags = words(**values)
    others = ["--no-dataloader-pin-memory", "--report-to", "a", "b"]
    assert "30 labelled texts" in run("inspect", write_csv(tmp_path / "rows.csv", topic_rows(30)), *flags, *others).out


def test_inspect_takes_a_config_and_needs_neither_torch_nor_transformers(tmp_path):
    write_csv(tmp_path / "rows.csv", rows_of(["a b", "a", "b"] * 4, "topics"))
    (tmp_path / "run.yaml").write_text("learning_rate: 3e-5\nheads:\n  - {name: topics, separator: ' '}")
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None); from hf_detect import main; sys.exit(main())"
    )
    printed = python("-c", script, "inspect", "rows.csv", "--config", "run.yaml", "--json", cwd=tmp_path).stdout
    assert (
        printed
        == json.dumps(
            {
                "rows": 12,
                "heads": [{"name": "topics", "kind": "multi", "classes": ["a", "b"], "votes": False}],
                "warnings": [],
            }
        )
        + "\n"
    )


@pytest.mark.parametrize("other", ["café.", "\uff43afé"])
def test_classes_that_look_alike_get_a_warning(other, tmp_path):
    [warning] = inspected(write_csv(tmp_path / "rows.csv", rows_of(["café", other, "bar"] * 4)))["warnings"]
    assert "If they are one, spell them alike" in warning
