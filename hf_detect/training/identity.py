"""What makes two trainings the same run, and its record in a checkpoint or beside folds."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..data.labels.gold import Labelled
from ..data.splits import text_hashes
from ..errors import InputError, listed
from ..files import write_json
from ..model_folder import RUN_RECORD
from ..unlisted import stored
from .settings import LabelSettings, Settings, hints_of

FORMAT_VERSION = 1
DECISIVE_ARGS = (
    *("seed", "data_seed", "optim", "learning_rate", "lr_scheduler_type", "warmup_steps", "weight_decay"),
    *("max_grad_norm", "label_smoothing_factor", "metric_for_best_model"),
)
OTHER_ARGS = (
    *("adam_beta1", "adam_beta2", "adam_epsilon", "optim_args", "lr_scheduler_kwargs", "neftune_noise_alpha"),
    *("eval_strategy", "eval_steps", "load_best_model_at_end", "greater_is_better", "save_only_model"),
    *("bf16", "fp16", "dataloader_drop_last"),
)
# Settings that do not change what a model learns.
INCIDENTAL = ("slice_by", "quote_errors", "augment_cache", "overwrite_output_dir", "encoding", "sheet")

# Its "run" must match for any resuming. Its "settings" must match too where nobody asked to resume.
Job = dict[str, Any]


def decisive_args(args: Any) -> dict[str, Any]:
    """The `TrainingArguments` that a resumed run must share, or its card would describe another run."""
    batch_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    return {"batch size": batch_size} | {name: getattr(args, name) for name in DECISIVE_ARGS}


def learning_settings(args: Any) -> dict[str, Any]:
    names = (*hints_of(Settings), *hints_of(LabelSettings), "num_train_epochs", "max_steps")
    return {name: getattr(args, name) for name in names if name not in INCIDENTAL}


def rows_digest(rows: Labelled) -> str:
    labels = b"".join(np.nan_to_num(gold.soft, nan=-1).tobytes() for gold in rows.gold.values())
    return sha256(text_hashes(rows.texts).tobytes() + labels).hexdigest()


def weights_digest(model: Any) -> str:
    """Of a sample, which is enough to tell one model from another."""
    return sha256(b"".join(own.float().numpy().tobytes() for own in model._sample_weights().values())).hexdigest()


def code_digest(classes: Iterable[type]) -> str:
    """Of their methods, so that a loss that was edited does not pass for the interrupted run's."""

    def parts(code: CodeType) -> list[Any]:
        constants = (parts(own) if isinstance(own, CodeType) else own for own in code.co_consts)
        return [code.co_code, code.co_names, *(own for own in constants if not isinstance(own, frozenset))]

    methods = (own for kind in classes for own in vars(kind).values() if isinstance(own, FunctionType))
    return sha256(repr([parts(method.__code__) for method in methods]).encode()).hexdigest()


def run_identity(args: Any, config: Any, training_rows: str, adapters: Any, fast_path: bool) -> dict[str, Any]:
    """What must not change between a checkpoint and the run that resumes from it."""
    backbone = config.text_config
    return {
        "training rows": training_rows,
        "heads": [[own[key] for key in ("name", "kind", "classes")] for own in config.head_list],
        "backbone": [backbone.model_type, backbone.hidden_size, backbone.vocab_size],
        "max_length": config.window_length,
        "pooling": config.pooling,
        "augment": args.augment,
        "crops": [args.crops, args.typos, args.shuffled_words],
        "contrastive settings": [args.contrastive_weight, args.contrastive_column],
        "LoRA settings": adapters and [getattr(adapters, name, None) for name in ("r", "lora_alpha")],
        "fast_path": fast_path,
        **decisive_args(args),
    }


def job_of(args: Any, run: dict[str, Any], dev: Labelled | None, losses: Mapping[str, Any], **more: Any) -> Job:
    run = run | {
        "dev rows": None if dev is None else rows_digest(dev),
        "head weights and losses": {name: asdict(loss) for name, loss in losses.items()},
    }
    settings = learning_settings(args) | {name: getattr(args, name) for name in OTHER_ARGS} | more
    return json.loads(json.dumps({"run": run, "settings": settings}, default=str))


def record_run(folder: Path, job: Job, **more: Any) -> None:
    write_json(folder / RUN_RECORD, {"format_version": FORMAT_VERSION} | job | more)


def recorded(folder: Path) -> Job:
    record = stored(folder / RUN_RECORD)
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {record['format_version']}. Upgrade hf_detect.")
    if "run" not in record:
        raise InputError(f"{folder / RUN_RECORD} is damaged. Copy it again, or choose another --output_dir.")
    return record


def _changed(earlier: Job, job: Job, part: str) -> list[str]:
    return [key for key, value in earlier.get(part, {}).items() if job[part].get(key) != value]


def check_same_run(folder: Path, job: Job) -> None:
    if changed := _changed(recorded(folder), job, "run"):
        raise InputError(f"{folder} was trained with other {listed(changed)}. Resume with the same, or start anew.")


def check_same_job(folder: Path, earlier: Job, job: Job) -> None:
    """To go on unasked takes proof, which a record without settings cannot give."""
    changed = dict.fromkeys(_changed(earlier, job, "run") + _changed(earlier, job, "settings"))
    if changed or "settings" not in earlier:
        what = f" with other {listed(changed)}. Give the same" if changed else ". Add --resume_from_checkpoint last"
        raise InputError(
            f"{folder} holds an interrupted run{what} to go on with it, or add --overwrite_output_dir to start again."
        )


def has_ended(checkpoint: Path, job: Job) -> bool:
    """Whether this job takes no step after this checkpoint."""
    record = recorded(checkpoint)
    return record.get("is_last", False) and not _changed(record, job, "settings")
