import json

import numpy as np
import pytest

from hf_detect import Detector
from hf_detect.data.io.reader import read_examples
from hf_detect.data.labels.gold import training_targets
from hf_detect.tasks.exist.task import JOINT_HEADS, PAPER_HEADS, Exist
from tests.support.commands import ROOT, metrics_of, refused, run, training_log
from tests.support.rows import CATEGORIES, read_json, write_json


def submitted(model, name):
    return model / "results" / "exist2025_hfdetect" / f"{name}_hfdetect_1"


def scored(flags, submission):
    return json.loads(run("score", "exist", "--json", gold=flags["dev_file"], pred=submission).out)


@pytest.mark.parametrize("labels", ["hard", "soft"])
@pytest.mark.parametrize("task", ["1.1", "1.2", "1.3"])
def test_each_paper_setting_trains_and_submits(task, labels, exist_flags, exist_model, tmp_path):
    config, head = ROOT / f"recipes/configs/exist-{task}-{labels}.yaml", f"task{task}".replace(".", "_")
    gate = {"task1_1_model": exist_model} if task == "1.2" else {}
    run("train", "exist", config=config, **exist_flags, **gate, augment="none", output_dir=tmp_path)
    assert len(list(submitted(tmp_path, head).parent.iterdir())) == 2
    metrics = {kind: scored(exist_flags, submitted(tmp_path, f"{head}_{kind}")) for kind in ("hard", "soft")}
    if not gate:
        logged = [metrics_of(tmp_path)[name] for name in ("icm", "icm_soft")]
        assert [metrics["hard"]["icm"], metrics["soft"]["icm_soft"]] == pytest.approx(logged, abs=1e-5)
    else:
        says_no = [
            [answer["value"] == "NO" for answer in read_json(submitted(model, name))]
            for model, name in ((tmp_path, "task1_2_hard"), (exist_model, "task1_1_hard"))
        ]
        assert says_no[0] == says_no[1]
        assert "--task1_1_model" in refused("submit", "exist", tmp_path, exist_flags["test_file"], output=tmp_path)


def test_the_need_for_a_model_that_says_no_is_told_before_training(exist_flags, tmp_path):
    assert "--task1_1_model" in refused("train", "exist", **exist_flags, task="1.2", output_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_joint_model_learns_and_logs_what_its_submission_scores(exist_model, exist_flags):
    metrics = metrics_of(exist_model)
    assert metrics["task1_1_f1"] > 0.9
    for head in ("task1_1", "task1_2", "task1_3"):
        for kind in ("hard", "soft"):
            for name, value in scored(exist_flags, submitted(exist_model, f"{head}_{kind}")).items():
                assert metrics[f"decoded_{head}_{name}"] == pytest.approx(value, abs=1e-6)
    logged = [entry for entry in training_log(exist_model) if "eval_loss" in entry]
    assert {"eval_task1_3_icm_soft_norm_es", "eval_task1_2_icm_en", "eval_micro_f1"} <= set(logged[0])
    best = max(row["eval_decoded_mean_icm_soft_norm"] for row in logged)
    assert metrics["decoded_mean_icm_soft_norm"] == pytest.approx(best, abs=1e-4)


def test_joint_submission_is_in_sixths_and_keeps_the_hierarchy_while_predict_stays_plain(exist_model):
    sexist, intention, categories = (read_json(submitted(exist_model, f"task1_{n}_soft")) for n in "123")
    for top, single, multi in zip(
        *([answer["value"] for answer in answers] for answers in (sexist, intention, categories)), strict=True
    ):
        assert top["NO"] == single["NO"] == multi.pop("NO")
        assert sum(single.values()) == pytest.approx(1)
        assert max(multi.values()) <= top["YES"]
        assert {*top.values(), *single.values(), *multi.values()} <= {votes / 6 for votes in range(7)}
    hard = [
        [answer["value"] in ("NO", ["NO"]) for answer in read_json(submitted(exist_model, f"task1_{n}_hard"))]
        for n in "123"
    ]
    assert hard[0] == hard[1] == hard[2]
    assert metrics_of(exist_model)["decoded_mean_icm_soft_norm"] > metrics_of(exist_model)["mean_icm_soft_norm"]
    assert all(Detector.from_pretrained(exist_model).predict("apple river")[0]["heads"]["task1_3"]["scores"].values())


def test_joint_model_says_no_everywhere_or_nowhere(exist_model, exist_flags):
    texts = [row["tweet"] for row in read_json(exist_flags["test_file"]).values()]
    answers = [row["heads"] for row in Detector.from_pretrained(exist_model).predict(texts)]
    says_no = {
        (a["task1_1"]["label"] == "NO", a["task1_2"]["label"] == "NO", "NO" in a["task1_3"]["label"]) for a in answers
    }
    assert says_no == {(True, True, True), (False, False, False)}


def test_submit_names_files_officially_and_answers_an_empty_tweet(exist_model, tmp_path):
    tweets = write_json(tmp_path / "test.json", {"500001": {"id_EXIST": 500001, "tweet": ""}})
    assert "underscore" in refused("submit", "exist", exist_model, tweets, output=tmp_path, team="a_b")
    assert "1 empty" in run("submit", "exist", exist_model, tweets, output=tmp_path, team="Ours", run=2).err
    folder = tmp_path / "exist2025_Ours"
    assert len(list(folder.iterdir())) == 6
    assert read_json(folder / "task1_3_hard_Ours_2") == [{"test_case": "EXIST2025", "id": "500001", "value": ["NO"]}]
    assert read_json(folder / "task1_1_soft_Ours_2")[0]["value"] == {"NO": 1, "YES": 0}


def test_training_stops_early_when_dev_f1_stalls(exist_flags, tmp_path):
    flags = exist_flags | {"num_train_epochs": 10, "learning_rate": 0}
    run("train", "exist", **flags, task="1.1", output_dir=tmp_path)
    assert metrics_of(tmp_path)["epoch"] == 4


NAN = np.nan


@pytest.mark.parametrize(
    ("heads", "soft", "expected"),
    [
        ([PAPER_HEADS["1.1"]], False, [[1], [0]]),
        ([PAPER_HEADS["1.1"]], True, [[4 / 6], [0]]),
        ([PAPER_HEADS["1.2"]], False, [[1, 0, 0], [NAN] * 3]),
        ([PAPER_HEADS["1.2"]], True, [[2 / 3, 1 / 3, 0], [NAN] * 3]),
        ([PAPER_HEADS["1.3"]], False, [[0, 1, 1, 0, 0, 0], [1, 0, 0, 0, 0, 0]]),
        ([PAPER_HEADS["1.3"]], True, [[2 / 5, 3 / 5, 1 / 5, 0, 0, 0], [1, 0, 0, 0, 0, 0]]),
        (JOINT_HEADS, False, [[1, NAN, NAN, NAN, 1, 0, 0, 0, 0], [0] + [NAN] * 8]),
        (JOINT_HEADS, True, [[4 / 6, 2 / 3, 1 / 3, 0, 1, 1 / 3, 0, 0, 0], [0] + [NAN] * 8]),
    ],
)
def test_targets(heads, soft, expected, tmp_path):
    sexist = {
        "labels_task1_1": ["YES"] * 4 + ["NO"] * 2,
        "labels_task1_2": ["DIRECT", "DIRECT", "REPORTED", "UNKNOWN", "-", "-"],
        "labels_task1_3": [CATEGORIES[:1], CATEGORIES[:1], CATEGORIES[:2], ["UNKNOWN"], ["-"], ["-"]],
    }
    harmless = {"labels_task1_1": ["NO"] * 6, "labels_task1_2": ["-"] * 6, "labels_task1_3": [["-"]] * 6}
    path = write_json(tmp_path / "votes.json", [{"tweet": "a", **votes} for votes in (sexist, harmless)])
    golds = Exist().gold(heads, {}, read_examples(str(path), ["tweet"]))
    np.testing.assert_allclose(training_targets(heads, golds, soft), expected, rtol=1e-6)


def test_the_grid_and_the_rarity_of_shares_do_not_hang_on_a_few_dev_rows(exist_flags, exist_model, tmp_path):
    few = write_json(tmp_path / "dev.json", dict(list(read_json(exist_flags["dev_file"]).items())[:4]))
    run("train", "exist", **exist_flags | {"dev_file": few, "max_steps": 1}, output_dir=tmp_path / "out")
    with_few, with_all = (
        [head["decoding"]["information"] for head in read_json(model / "config.json")["head_list"]]
        for model in (tmp_path / "out", exist_model)
    )
    assert with_few == with_all
    assert {len(shares) for head in with_few for shares in head} == {7}
