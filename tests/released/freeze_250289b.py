"""Makes 250289b.tar.xz. Copy this folder into a checkout of that commit, and run there:

    python -m tests.released.freeze_250289b

Never run it to make a test pass: users hold files like these.
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from random import Random
from unittest.mock import patch

os.environ.update(HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")

import httpx2

from hf_detect import Detector
from tests.released.observe import watched_training
from tests.released.packing import pack, write_expected
from tests.support.backbones import save_backbone
from tests.support.commands import run
from tests.support.fake_endpoint import human_rows, obedient
from tests.support.rows import (
    cued_text,
    exist_items,
    machine_rows,
    pan_rows,
    read_json,
    span_rows,
    topic_rows,
    write_json,
    write_jsonl,
)

TINY = {"hidden_size": 8, "intermediate_size": 16, "initializer_range": 0.3}
START = "--model_name_or_path backbone"
# So large an epsilon keeps Adam from turning rounding noise into steps, and its moments still have to be restored.
STEADY = "--learning_rate 0.02 --adam_epsilon 0.01 --metric_for_best_model loss --save_total_limit 1"
SHORT = f"{START} {STEADY} --max_steps 4 --per_device_train_batch_size 8 --save_steps 2"
# One for each task. The step is where the interrupted copy stops.
RUNS = {
    "context": ("train custom --train_file replies.jsonl --context_column parent", ["stopped-context", 3]),
    "spans": ("train machine --train_file spans.jsonl --mean_pooling", ["stopped-spans", 3]),
    "student": (
        "train pan --train_file pan.jsonl --teacher teacher --unlabelled_file unlabelled.jsonl --augment_cache cache",
        ["stopped-student", 3],
    ),
    "folds": ("train exist --train_file exist.json --folds 2", ["fold-2", 3]),
}
MIRRORING = "--generator writer --endpoint https://llm.example/v1 --cache cache"
BUILD = f"build archive.jsonl {MIRRORING} {START} --probe_layers 0 1 --max_length 48 --target_fpr 0.2"
MIRROR = f"mirror few.jsonl {MIRRORING} --kinds anew continued polished"


def command(line, **options):
    return run(*line.split(), **options)


def replies(count, seed):
    random = Random(seed)
    rows = topic_rows(count, seed, ("no", "yes"))
    return [{"text": cued_text(random), "parent": row["text"], "label": row["label"]} for row in rows]


def write_inputs():
    save_backbone("roberta", "backbone", **TINY)
    files = {
        "replies": replies(40, 0),
        "spans": span_rows(24),
        "pan": pan_rows(42),
        "unlabelled": [{"text": row["text"]} for row in pan_rows(14, seed=1)],
        "archive": human_rows(70),
        "few": human_rows(3, seed=1),
    }
    for name, rows in files.items():
        write_jsonl(Path(f"{name}.jsonl"), rows)
    write_json(Path("exist.json"), exist_items(40))


def answer(_transport, request):
    text = obedient(json.loads(request.content)["messages"][0]["content"])
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    return httpx2.Response(200, json={"choices": [choice]})


def freeze_run(name):
    line, step = RUNS[name]
    line = f"{line} {SHORT}"
    command(f"{line} --output_dir {name}")
    with watched_training(interrupt_at=step):
        command(f"{line} --output_dir stopped-{name}", status=130)
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(shutil.copytree(".", scratch, dirs_exist_ok=True)),
        watched_training() as watched,
    ):
        command(f"{line} --output_dir stopped-{name}")
    return {"command": line, "steps": watched.steps}


def freeze_builds():
    with patch.object(httpx2.HTTPTransport, "handle_request", answer):
        printed = command(f"{BUILD} --output built").out
        command(f"{MIRROR} --output mirrors.jsonl")
        with patch("hf_detect.workflows.building.steps.calibrate", side_effect=KeyboardInterrupt):
            command(f"{BUILD} --output stopped-build", status=130)
    return {"command": BUILD, "printed": printed, "mirror": MIRROR}


def freeze_answers(model, rows):
    spans = read_json(Path(model, "config.json"))["head_list"][0]["kind"] == "spans"
    predictions = Detector.from_pretrained(model, dtype="float32").predict(rows, spans=spans)
    return {"rows": rows, "spans": spans, "predictions": predictions}


def freeze():
    write_inputs()
    command(f"train pan --train_file pan.jsonl {START} --linear_probe --mean_pooling --output_dir teacher")
    runs = {name: freeze_run(name) for name in RUNS}
    build = freeze_builds()
    command("export spans --output onnx")
    write_jsonl(Path("labelled.jsonl"), human_rows(60, seed=2))
    command("calibrate spans labelled.jsonl --all_negative --target_fpr 0.2 --output bounded")
    Path("labelled.jsonl").unlink()

    essays = [row["text"] for row in (*span_rows(3, seed=5), *machine_rows(2, seed=5), *human_rows(2, seed=5))]
    essays = [{"text": text} for text in (*essays, essays[-1][:60], "")]
    models = {name: freeze_answers(name, essays) for name in ("spans", "bounded", "onnx", "built/model", "teacher")}
    models["context"] = freeze_answers("context", replies(6, 5))
    for name in models:
        assert read_json(Path(name, "config.json"))["format_version"] == 2, name
    assert all(name in Path("bounded/config.json").read_text() for name in ("accuse_short_below", "short_radii"))
    assert any(row["spans"] for row in models["spans"]["predictions"])
    write_expected({"runs": runs, "build": build, "models": models})
    pack(filter(Path.is_file, Path().rglob("*")), "250289b")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workplace, chdir(workplace):
        freeze()
