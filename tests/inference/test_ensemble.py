from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import HfApi

from hf_detect import Detector, DetectorTrainer, InputError
from hf_detect.data.io.reader import read_examples
from hf_detect.data.splits import text_hashes
from hf_detect.inference.model_folders import read_seen
from tests.support.commands import assert_same_weights, main_scores, metrics_of, refused, run
from tests.support.rows import pan_rows, read_json, read_jsonl, write_json, write_jsonl

TEXTS = ["apple river stone", "engine green niño " * 60, "bridge"]


def test_several_models_give_the_mean_of_their_scores(pan_flags, backbone, tmp_path):
    models = [tmp_path / kind for kind in ("roberta", "xlm-roberta")]
    for model in models:
        run(
            "train", "pan", **pan_flags | {"model_name_or_path": backbone(model.name)}, override=False, output_dir=model
        )
    source = write_jsonl(tmp_path / "rows.jsonl", [{"id": key, "text": text} for key, text in enumerate([*TEXTS, ""])])
    run("predict", *models, source, output=tmp_path / "out.jsonl")
    *together, empty = read_jsonl(tmp_path / "out.jsonl")
    apart = [Detector.from_pretrained(model).predict(TEXTS) for model in models]
    torch.testing.assert_close(main_scores(together), sum(map(main_scores, apart)) / 2)
    human = [answers[0]["heads"]["human"]["scores"]["yes"] for answers in (together, *apart)]
    assert human[0] == pytest.approx((human[1] + human[2]) / 2)
    assert [row["flags"] for row in together] == [row["flags"] for row in apart[0]]
    assert [row["flags"][-1] for row in (*together, empty)] == ["short", "windowed", "short", "empty"]

    run("submit", "pan", *models, source, output=tmp_path / "submission")
    assert [row["label"] for row in read_jsonl(tmp_path / "submission")][:3] == main_scores(together).argmax(
        -1
    ).tolist()
    with pytest.raises(InputError, match="different windows"):
        Detector.from_pretrained(models).predict(TEXTS, windows=True)


def test_models_that_cannot_be_averaged(pan_model, exist_model, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", pan_rows(280, seed=7))
    assert "other heads" in refused("predict", pan_model, exist_model, rows)
    run("calibrate", pan_model, rows, output=tmp_path / "bounded", target_fpr=0.2)
    assert "would not hold" in refused("predict", pan_model, tmp_path / "bounded", rows)


def test_folds_keep_groups_together_and_every_row_is_evaluated_by_the_model_that_left_it_out(
    pan_flags, tmp_path, monkeypatch
):
    rows = [row | {"group": number // 3} for number, row in enumerate(pan_rows(63))]
    source, splits, train = write_jsonl(tmp_path / "rows.jsonl", rows), [], DetectorTrainer.train

    def noting(trainer):
        splits.append([set(part["group"]) for part in (trainer.train_dataset, trainer.eval_dataset)])
        return train(trainer)

    monkeypatch.setattr(DetectorTrainer, "train", noting)
    flags = {key: value for key, value in pan_flags.items() if key != "dev_file"} | {"train_file": source}
    run("train", "pan", **flags, folds=3, override=False, output_dir=(model := tmp_path / "model"))
    assert all(not trained & held and len(trained | held) == 21 for trained, held in splits)
    assert sorted(group for _, held in splits for group in held) == list(range(21))
    folds = [model / f"fold-{number}" for number in (1, 2, 3)]
    right = sum(metrics_of(fold)["accuracy"] * metrics_of(fold)["rows"] for fold in folds)
    assert metrics_of(model)["accuracy"] == pytest.approx(right / 63)
    assert set(text_hashes(read_examples(str(source), ["text"]))) <= set(read_seen(folds))

    together = Detector.from_pretrained(model).predict(TEXTS, windows=True)[1]["windows"]
    apart = [Detector.from_pretrained(fold).predict(TEXTS, windows=True)[1]["windows"] for fold in folds]
    torch.testing.assert_close(main_scores(together), sum(map(main_scores, apart)) / 3)
    assert "fold-1" in refused("export", model, output=tmp_path / "onnx")
    assert "finished model" in refused("train", "pan", **pan_flags, output_dir=model)
    assert "never replaces" in refused("train", "pan", **flags, folds=2, output_dir=model, overwrite_output_dir=True)
    assert len(Detector.from_pretrained(model).predict(TEXTS)) == 3
    assert "only 21 unrelated groups" in refused("train", "pan", **flags, folds=30, output_dir=tmp_path / "other")


@pytest.mark.slow
def test_interrupted_folds_resume_and_submit_as_one(exist_flags, tmp_path, monkeypatch):
    flags, started, train = exist_flags | {"folds": 2}, [], DetectorTrainer.train
    run("train", "exist", **flags, output_dir=tmp_path / "uninterrupted")

    def interrupt_the_second(trainer, *rest):
        started.append(trainer.args.output_dir[-1])
        if len(started) == 2:
            raise KeyboardInterrupt
        return train(trainer, *rest)

    monkeypatch.setattr(DetectorTrainer, "train", interrupt_the_second)
    flags["output_dir"] = broken = tmp_path / "broken"
    run("train", "exist", **flags, status=130)
    assert "not a finished detector" in refused("predict", broken, flags["test_file"])
    assert "'seed'" in refused("train", "exist", **flags, seed=1)
    assert "'folds'" in refused("train", "exist", **flags | {"folds": 3}, resume_from_checkpoint="last")
    regrouped = {key: row | {"group": int(key) // 4} for key, row in read_json(flags["train_file"]).items()}
    for change, name in [
        ({"train_file": write_json(tmp_path / "regrouped.json", regrouped)}, "rows in each fold"),
        ({"gradient_accumulation_steps": 2}, "batch size"),
    ]:
        assert name in refused("train", "exist", **flags | change, resume_from_checkpoint="last")
    run("train", "exist", **flags, resume_from_checkpoint="last")
    assert started == ["1", "2", "2"]
    assert_same_weights(tmp_path / "uninterrupted" / "fold-2", broken / "fold-2", tolerance=0)

    submission = broken / "results/exist2025_hfdetect/task1_3_soft_hfdetect_1"
    scored = run("score", "exist", gold=flags["dev_file"], pred=submission).out
    run("evaluate", broken, flags["dev_file"], output=tmp_path / "report")
    for metrics in (metrics_of(broken), read_json(tmp_path / "report" / "metrics.json")):
        assert f"{metrics['decoded_task1_3_icm_soft']:.4f}" in scored


def test_a_fold_whose_push_failed_is_pushed_on_resuming(pan_flags, tmp_path, monkeypatch):
    pushed = []

    def upload(_api, repo_id, **_options):
        pushed.append(repo_id)
        if len(pushed) == 1:
            raise OSError("no route")

    monkeypatch.setattr(HfApi, "create_repo", lambda _api, name, **_options: SimpleNamespace(repo_id=name))
    monkeypatch.setattr(HfApi, "upload_folder", upload)
    flags = pan_flags | {"folds": 2, "push_to_hub": True, "hub_strategy": "end", "output_dir": tmp_path / "model"}
    assert "the push failed" in refused("train", "pan", **flags)
    run("train", "pan", **flags, resume_from_checkpoint="last")
    assert pushed == ["model-fold-1", "model-fold-1", "model-fold-2"]
