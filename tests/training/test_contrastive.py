from math import exp, log

import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from hf_detect.training.contrastive import NO_LABEL, contrastive_losses
from tests.support.commands import logged, refused, run
from tests.support.rows import pan_rows, write_jsonl


def test_loss_by_formula():
    """The first three have cosines of 0.6, 0 and 0.8. The third has no positive, and the fourth no label."""
    embeddings = torch.tensor([[2.0, 0], [3, 4], [0, 1], [1, 1]])
    expected = [-log(exp(6) / (exp(6) + exp(0))), -log(exp(6) / (exp(6) + exp(8))), 0, 0]
    assert contrastive_losses(embeddings, torch.tensor([7, 7, 3, NO_LABEL])).tolist() == pytest.approx(
        expected, abs=1e-6
    )
    assert contrastive_losses(embeddings[:1], torch.tensor([7])).tolist() == [0]


def test_it_draws_together_the_rows_of_one_author(pan_flags, tmp_path):
    authors = ["river", "stone"] * 100
    rows = [
        {"text": f"{author} " * 4 + row["text"], "label": row["label"], "Model": author}
        for author, row in zip(authors, pan_rows(200), strict=True)
    ]
    flags = pan_flags | {"train_file": write_jsonl(tmp_path / "rows.jsonl", rows), "num_train_epochs": 3}

    def separation(name, **more):
        run("train", "pan", **flags, **more, load_best_model_at_end=False, output_dir=tmp_path / name)
        tokenizer = AutoTokenizer.from_pretrained(tmp_path / name, trust_remote_code=True)
        inputs = tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
        unit = torch.nn.functional.normalize(
            AutoModel.from_pretrained(tmp_path / name, trust_remote_code=True)(**inputs).embeddings
        )
        return (unit[::2] @ unit[::2].T).mean() - (unit[::2] @ unit[1::2].T).mean()

    assert separation("with", contrastive_weight=2, contrastive_column="model") > separation("without") + 0.2
    assert logged(tmp_path / "with", "loss_contrastive")


def test_by_class_it_adds_to_the_loss_by_its_weight(pan_flags, tmp_path):
    flags = pan_flags | {"auxiliary_heads": False, "logging_steps": 1, "augment": "aeda", "max_steps": 2}
    run("train", "pan", **flags, contrastive_weight=0.3, output_dir=tmp_path)
    total, main, contrastive = (logged(tmp_path, key)[0] for key in ("loss", "loss_authorship", "loss_contrastive"))
    assert contrastive > 0
    assert total == pytest.approx(main + 0.3 * contrastive, rel=1e-4)


def test_faults(pan_flags, tmp_path):
    flags = pan_flags | {"contrastive_column": "author", "output_dir": tmp_path}
    assert "--contrastive_weight" in refused("train", "pan", **flags)
    assert "no column 'author'" in refused("train", "pan", **flags, contrastive_weight=1)


@pytest.mark.parametrize(
    ("column", "batch_size", "message"),
    [("label", 2, "at least 3"), ("unique", 16, "share a value"), ("same", 16, "differ")],
)
def test_a_loss_that_could_train_nothing_is_refused(column, batch_size, message, pan_flags, tmp_path):
    rows = [row | {"unique": number, "same": "one"} for number, row in enumerate(pan_rows(20))]
    flags = pan_flags | {"train_file": write_jsonl(tmp_path / "rows.jsonl", rows), "output_dir": tmp_path / "out"}
    flags |= {"contrastive_weight": 1, "contrastive_column": column, "per_device_train_batch_size": batch_size}
    assert message in refused("train", "pan", **flags)
