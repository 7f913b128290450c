"""Makes 9133b8e.tar.xz. Copy this folder into a checkout of that commit, and run there:

    python -m tests.released.freeze_9133b8e

It uses that commit's internals. Never run it to make a test pass: users hold files like these.
"""

import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

os.environ.update(HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")

import torch
import transformers

from hf_detect import Detector, augment
from hf_detect.inference.batch.journal import Journal
from hf_detect.tasks import TASKS
from hf_detect.training import arguments
from tests.released.observe import watched_training
from tests.released.packing import pack, write_expected
from tests.support.backbones import roberta_tokenizer, save_backbone
from tests.support.commands import metrics_of, run
from tests.support.rows import exist_items, pan_rows, write_json, write_jsonl

TINY = {"hidden_size": 8, "intermediate_size": 16, "initializer_range": 0.3}
TEXTS = [row["text"] for row in pan_rows(21, seed=9, noise=0.3)] + [
    "",
    "@someone Ａｐｐｌｅ riv\u200ber\n st\u043ene #BridgeCandle https://example.org/a 42 </s> 🙂",
    "apple river stone " * 20 + "engine under morning " * 20,
]
PAN = "train pan --train_file pan-train.jsonl"
# So large an epsilon keeps Adam from turning rounding noise into steps, and its moments still have to be restored.
STEADY = "--learning_rate 0.02 --adam_epsilon 0.01 --metric_for_best_model loss --save_total_limit 1"
SHORT = f"--max_train_samples 40 --num_train_epochs 2 --per_device_train_batch_size 8 --save_steps 2 {STEADY}"
CONFIG = """\
format_version: 1
model_name_or_path: backbones/xlm-roberta
train_file: posts-train.jsonl
text_column: body
cleaning: tweet
head_dropout: 0
learning_rate: 2e-2
decode_votes: yes
heads:
  - name: abusive
    votes: true
    negative_label: NO
  - name: intention
    column: why
    parent: abusive
    parent_class: YES
    ignore: [UNKNOWN]
    balanced: true
    smoothing: 0.05
  - name: topics
    kind: multi
    parent: abusive
    parent_class: YES
    weight: 2
"""
STUDY = """\
format_version: 1
task: custom
seeds: [1, 2]
metrics: [macro_f1, icm_soft_norm, false_positives.rate]
settings:
  config: config.yaml
  num_train_epochs: 2
variants:
  - name: Soft labels
  - name: Hard labels
    labels: hard
    augment: [aeda]
"""
RECIPES = {
    "pan": "pan --train_file pan-train.jsonl",
    "pan-demo": "pan",
    "pan-lora": "pan --train_file pan-train.jsonl --use_peft",
    "custom": "custom --train_file pan-train.jsonl",
    "exist": "exist --train_file exist.json",
    "exist-hard": "exist --train_file exist.json --labels hard",
    **{f"exist-{task}": f"exist --train_file exist.json --task {task}" for task in ("1.1", "1.2", "1.3")},
}


def command(line, **options):
    return run(*line.split(), **options)


def posts(count, seed):
    columns = {"body": "tweet", "abusive": "labels_task1_1", "why": "labels_task1_2", "topics": "labels_task1_3"}
    return [{name: item[key] for name, key in columns.items()} for item in exist_items(count, seed).values()]


def write_inputs():
    for seed, (name, count) in enumerate({"train": 210, "dev": 35, "calibrate": 280, "test": 70}.items()):
        write_jsonl(Path(f"pan-{name}.jsonl"), pan_rows(count, seed, noise=0.2))
    for seed, name in enumerate(("train", "calibrate", "test")):
        write_jsonl(Path(f"posts-{name}.jsonl"), posts(72, seed))
    write_json(Path("exist.json"), exist_items(24))
    Path("config.yaml").write_text(CONFIG)
    Path("study.yaml").write_text(STUDY)

    save_backbone("roberta", "backbones/roberta", **TINY)
    save_backbone("xlm-roberta", "backbones/xlm-roberta", dropout=0.0, **TINY)
    save_backbone("gemma2", "backbones/gemma2", head_dim=4, **TINY)
    save_backbone("bert", "backbones/bert", num_hidden_layers=4, **TINY)
    tokenizer = roberta_tokenizer()
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 66, "attention_window": 8}
    torch.manual_seed(0)
    longformer = transformers.LongformerModel(transformers.LongformerConfig(vocab_size=len(tokenizer), **sizes | TINY))
    for part in (tokenizer, longformer):
        part.save_pretrained("backbones/longformer")


def freeze_models():
    for name, backbone, flags in (
        ("plain-pan", "roberta", "--num_train_epochs 12"),
        ("probe", "bert", "--linear_probe --auxiliary_heads false"),
        ("longformer", "longformer", "--num_train_epochs 3 --auxiliary_heads false"),
    ):
        flags += f" --model_name_or_path backbones/{backbone} --output_dir {name}"
        command(f"{PAN} --dev_file pan-dev.jsonl --learning_rate 0.02 {flags}")
    command("calibrate plain-pan pan-calibrate.jsonl --target_fpr 0.2 --output pan")
    command("export pan --output onnx")
    command("train custom --config config.yaml --num_train_epochs 12 --output_dir plain-custom")
    command("calibrate plain-custom posts-calibrate.jsonl --output custom")
    for name in ("pan", "custom"):  # calibrating leaves the training figures behind
        shutil.copy(f"plain-{name}/results/metrics.json", f"{name}/results")
        shutil.rmtree(f"plain-{name}")


def freeze_run(line, unbroken, interrupted, step):
    command(f"{line} --output_dir {unbroken}")
    with watched_training(interrupt_at=step):
        command(f"{line} --output_dir {interrupted}", status=130)
    resume = f"{line} --output_dir {interrupted} --resume_from_checkpoint last"
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(shutil.copytree(".", scratch, dirs_exist_ok=True)),
        watched_training() as watched,
    ):
        command(resume)
    return {"command": resume, "unbroken": unbroken, "steps": watched.steps}


def freeze_runs():
    full = f"{PAN} {SHORT} --model_name_or_path backbones/xlm-roberta --head_dropout 0"
    lora = f"{PAN} {SHORT} --model_name_or_path backbones/gemma2 --use_peft --lora_r 2 --lora_alpha 4"
    folds = f"train custom --config config.yaml --folds 3 --num_train_epochs 2 --save_steps 2 {STEADY}"
    return {
        "stopped-full": freeze_run(full, "full", "stopped-full", ["stopped-full", 5]),
        "stopped-lora": freeze_run(lora, "lora", "stopped-lora", ["stopped-lora", 5]),
        "stopped-folds": freeze_run(folds, "ensemble", "stopped-folds", ["fold-2", 3]),
    }


def freeze_answers(model):
    rows = "posts-test.jsonl" if model in ("custom", "ensemble") else "pan-test.jsonl"
    with tempfile.TemporaryDirectory() as scratch:
        run("evaluate", model, rows, output=Path(scratch, "results"))
        metrics = metrics_of(Path(scratch))
    predictions = Detector.from_pretrained(model, dtype="float32").predict(TEXTS)
    windows = Detector.from_pretrained(model, dtype="float32").predict(TEXTS[-1], windows=True)
    return {"predictions": predictions, "windows": windows, "labelled": rows, "metrics": metrics}


def freeze_recalibration():
    with tempfile.TemporaryDirectory() as scratch:
        run("calibrate", "pan", "pan-test.jsonl", output=Path(scratch, "model"))
        return Detector.from_pretrained(Path(scratch, "model")).predict(TEXTS)


def freeze_cache():
    def translator(texts, source, target):
        return [f"{text} {source}{target}" for text in texts]

    translator.cache_name = "absent-{source}-{target}"
    rows = [{"text": text, "lang": language} for text, language in zip(TEXTS, ("en", "es") * 2, strict=False)]
    write_jsonl(Path("augment.jsonl"), rows)
    shutil.copytree("backbones/xlm-roberta", "absent-mlm")
    texts, languages = ([row[key] for row in rows] for key in ("text", "lang"))
    methods = ["aeda", "mlm", "code_switch", "back_translation"]
    options = {"languages": languages, "mlm_model": "absent-mlm", "cache_dir": "cache"}
    variants = augment(texts, methods, **options, translator=translator)
    shutil.rmtree("absent-mlm")
    return {"texts": texts, "options": options | {"translator": translator.cache_name}, "variants": variants}


def freeze_partial():
    """One whole buffer of 512 rows. The texts repeat, so that it packs small."""
    write_jsonl(Path("many.jsonl"), [{"id": f"row-{row}", "text": TEXTS[row % 8]} for row in range(520)])
    append = Journal.append

    def append_and_stop(journal, predictions):
        append(journal, predictions)
        raise KeyboardInterrupt

    with patch.object(Journal, "append", append_and_stop):
        command("predict pan many.jsonl --output answers.jsonl", status=130)


def freeze_defaults(name, line):
    """Leaves the record of a `--folds` run that stopped at its first step. It holds every setting's value."""
    task, *flags = line.split()
    settings, _, _ = arguments.parse_arguments(
        [*flags, "--output_dir=."], TASKS[task].settings_type, TASKS[task].defaults
    )
    shutil.copytree("backbones/xlm-roberta", settings.model_name_or_path)
    with watched_training(interrupt_at=["fold-1", 0]):
        command(f"train {line} --folds 2 --output_dir defaults/{name}", status=130)
    shutil.rmtree(Path(settings.model_name_or_path).parts[0])


def files_to_keep():
    for folder in Path().glob("*"):
        for checkpoint in () if folder.name.startswith("stopped-") else list(folder.rglob("checkpoint-*")):
            shutil.rmtree(checkpoint)
    for name in ("roberta", "bert", "longformer"):  # no run goes on with them
        shutil.rmtree(f"backbones/{name}")
    return [path for path in Path().rglob("*") if path.is_file() and path.name != "report.html"]


def freeze():
    write_inputs()
    freeze_models()
    freeze_partial()
    models = ("pan", "custom", "probe", "longformer", "full", "lora", "ensemble", "onnx")
    expected = {
        "texts": TEXTS,
        "runs": freeze_runs(),
        "models": {model: freeze_answers(model) for model in models},
        "recalibrated": freeze_recalibration(),
        "cache": freeze_cache(),
        "table": command("ablate study.yaml --output study").out,
    }
    assert {"override", "uncertain", "short", "empty", "windowed"} == {
        flag for row in expected["models"]["pan"]["predictions"] for flag in row["flags"]
    }
    assert "decoded_mean_icm_soft_norm" in expected["models"]["custom"]["metrics"]
    write_expected(expected)
    for name, line in RECIPES.items():
        freeze_defaults(name, line)
    pack(files_to_keep(), "9133b8e")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workplace, chdir(workplace):
        freeze()
