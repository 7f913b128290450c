import re
import shutil
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import MarianMTModel, pipeline

from hf_detect import InputError, augment
from hf_detect.training.trainer import DetectorTrainer
from tests.support.backbones import save_marian
from tests.support.commands import ROOT, refused, run
from tests.support.rows import pan_rows, read_json, read_jsonl, write_jsonl

ALL = ["aeda", "mlm", "code_switch", "back_translation"]
TEXTS = [row["text"] for row in pan_rows(70)]


@pytest.fixture(scope="session")
def models(tmp_path_factory, backbone):
    folder = tmp_path_factory.mktemp("marian")
    save_marian(folder / "en-es", only_word="hola")
    save_marian(folder / "es-en", only_word="hello")
    return {"mlm_model": str(backbone("xlm-roberta")), "translation_model": str(folder / "{source}-{target}")}


def tagging(texts, source, target):
    return [f"{text}>{target}" for text in texts]


@given(st.lists(st.sampled_from(["one", "dos", "año", "@x"]), min_size=1, max_size=30), st.integers(0, 9))
def test_aeda_only_adds_marks(tmp_path_factory, words, seed):
    (variant,) = augment([" ".join(words)], ["aeda"], seed=seed, cache_dir=tmp_path_factory.mktemp("aeda"))["aeda"]
    assert [word for word in variant.split() if word not in ".;?:!,"] == words
    assert 1 <= len(variant.split()) - len(words) <= max(1, len(words) // 3)


def test_a_variant_depends_on_the_seed_and_not_on_its_neighbours(models, tmp_path):
    def variants(texts, seed, cache):
        options = {"mlm_model": models["mlm_model"], "translator": tagging, "cache_dir": tmp_path / cache}
        return augment(texts, ALL[:3], seed=seed, **options)

    together, apart, reseeded = variants(TEXTS, 1, "a"), variants(TEXTS[5:9], 1, "b"), variants(TEXTS, 2, "a")
    for method in ALL[:3]:
        assert together[method][5:9] == apart[method]
        assert together[method] != reseeded[method]


def test_masked_lm_puts_in_the_top_word_of_a_fill_mask_pipeline(models, tmp_path):
    template = "@one 12 {} #two 34"  # one word that may be replaced
    variants = augment([template.format("river")], ["mlm"], mlm_model=models["mlm_model"], cache_dir=tmp_path)["mlm"]
    fill = pipeline("fill-mask", model=models["mlm_model"], top_k=50)
    tokens = fill.tokenizer.convert_ids_to_tokens([guess["token"] for guess in fill(template.format("<mask>"))])
    assert variants == [template.format(next(token[1:] for token in tokens if re.fullmatch(r"▁\w+", token)))]


def test_masked_lm_keeps_long_texts_whole_and_typed_masks_as_they_are(models, tmp_path):
    text = "river stone, " * 300 + "<mask> 99"
    (variant,) = augment([text], ["mlm"], mlm_model=models["mlm_model"], cache_dir=tmp_path)["mlm"]
    assert len(variant.split()) == 602
    assert variant.endswith("<mask> 99")
    assert variant.split()[500:] != text.split()[500:]


def test_any_callable_translates_in_each_rows_direction():
    variants = augment(["one", "uno", "eins"], ALL[2:], languages=["en", "Spanish", "de"], translator=tagging)
    assert variants == dict.fromkeys(ALL[2:], ["one>es>en", "uno>en>es", "eins>en>de"])
    with pytest.raises(InputError, match="as many"):
        augment(["one"], ["back_translation"], translator=lambda *_: [])


def test_an_interrupted_run_resumes(tmp_path):
    asked = []

    def translator(texts, source, target):
        asked.append(len(texts))
        if len(asked) == 3:
            raise KeyboardInterrupt
        return tagging(texts, source, target)

    translator.cache_name = "tagging"
    with pytest.raises(KeyboardInterrupt):
        augment(TEXTS, ["back_translation"], translator=translator, cache_dir=tmp_path)
    variants = augment(TEXTS, ["back_translation"], translator=translator, cache_dir=tmp_path)
    assert asked == [64, 64, 6, 6, 6]
    assert variants["back_translation"] == [f"{text}>es>en" for text in TEXTS]


def test_command_writes_five_versions_through_marian_and_a_second_run_loads_no_model(models, tmp_path):
    copies = {
        "mlm_model": shutil.copytree(models["mlm_model"], tmp_path / "models" / "mlm"),
        "translation_model": shutil.copytree(models["translation_model"].split("{")[0], tmp_path / "models" / "mt")
        / "{source}-{target}",
    }
    rows = [
        {"text": "the green river", "lang": "en"},
        {"text": "qué año niño", "lang": "es"},
        {"text": "", "lang": "en"},
    ]
    source, flags = write_jsonl(tmp_path / "rows.jsonl", rows), {"augment": ALL, "augment_cache": tmp_path, **copies}
    assert "3 variants, 0 unchanged, 1 empty" in run("augment", source, output=tmp_path / "a.jsonl", **flags).out
    written = read_jsonl(tmp_path / "a.jsonl")
    assert [row["augmentation"] for row in written] == ["original", *ALL] * 3
    assert [set(row["text"].split()) for row in written[4:10:5]] == [{"hello"}, {"hola"}]
    assert ["hello" in written[3]["text"], "hola" in written[8]["text"]] == [True, True]

    shutil.rmtree(tmp_path / "models")
    run("augment", source, output=tmp_path / "b.jsonl", **flags)
    assert read_jsonl(tmp_path / "b.jsonl") == written
    for method, name in (("mlm", "models/mlm"), ("back_translation", "mt/en-es")):
        error = refused("augment", source, output=tmp_path / "c.jsonl", **flags | {"augment": method}, seed=1)
        assert f"{name}' cannot be loaded" in error
    assert not (tmp_path / "c.jsonl").exists()


def test_a_newer_cache_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "augmentations.sqlite").execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format version 2"):
        augment(["one"], ["aeda"], cache_dir=tmp_path)


def test_the_papers_config_trains_on_five_versions_and_leaves_dev_alone(models, exist_flags, tmp_path, monkeypatch):
    trainers, train = [], DetectorTrainer.train
    monkeypatch.setattr(DetectorTrainer, "train", lambda self, **kwargs: trainers.append(self) or train(self, **kwargs))
    config = ROOT / "recipes/configs/exist-1.1-soft.yaml"
    run("train", "exist", config=config, **exist_flags, **models, max_train_samples=10, output_dir=tmp_path)
    (trainer,) = trainers
    assert (len(trainer.train_dataset), len(trainer.eval_dataset)) == (50, 30)
    assert trainer.train_dataset["labels"][:] == trainer.train_dataset["labels"][:10] * 5
    texts = trainer.processing_class.batch_decode(trainer.train_dataset["input_ids"][:])
    assert [bool(re.search("[.;?:!,]", text)) for text in texts[:20]] == [False] * 10 + [True] * 10


def test_a_model_with_many_targets_is_told_which_to_write(tmp_path, monkeypatch):
    save_marian(tmp_path / "pt-en", "hello")
    save_marian(tmp_path / "en-pt", "olá", targets=["spa", "por"])
    firsts, generate = [], MarianMTModel.generate

    def noting(model, input_ids, **options):
        firsts.append(read_json(Path(model.name_or_path, "vocab.json")).get(">>por<<") == input_ids[0, 0].item())
        return generate(model, input_ids=input_ids, **options)

    monkeypatch.setattr(MarianMTModel, "generate", noting)
    augment(
        ["the river"],
        ["back_translation"],
        languages="pt",
        translator=f"{tmp_path}/{{source}}-{{target}}",
        cache_dir=tmp_path,
    )
    assert firsts == [False, True]


@pytest.mark.parametrize(
    ("language", "message"), [("fa", "no model for some pairs, perhaps fa to en"), ("ca", "'ca' is not among")]
)
def test_a_language_that_cannot_be_translated_is_named_before_any_is(language, message, tmp_path, monkeypatch):
    for pair in ("en-es", "es-en", "ca-en", "en-ca"):
        save_marian(tmp_path / pair, "word", targets=["spa", "por"] * (pair == "en-ca"))
    monkeypatch.delattr(MarianMTModel, "forward")
    options = {"translator": f"{tmp_path}/{{source}}-{{target}}", "cache_dir": tmp_path}
    with pytest.raises(InputError, match=message):
        augment(["the river", "the stone"], ["back_translation"], languages=["en", language], **options)
