"""The record that marks a checkpoint as whole, and as one run's."""

import json
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ...errors import InputError, listed
from ...files import write_json
from ..output_dir import RUN_RECORD

FORMAT_VERSION = 1
DECISIVE_ARGS = (
    *("seed", "data_seed", "optim", "learning_rate", "lr_scheduler_type", "warmup_steps", "weight_decay"),
    *("max_grad_norm", "label_smoothing_factor", "metric_for_best_model"),
)


def decisive_args(args: Any) -> dict[str, Any]:
    """The `TrainingArguments` that a resumed run must share, or its card would describe another run."""
    batch_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    return {"batch size": batch_size} | {name: getattr(args, name) for name in DECISIVE_ARGS}


def run_identity(args: Any, config: Any, rows_digest: str, adapters: Any, fast_path: bool) -> dict[str, Any]:
    """What must not change between a checkpoint and the run that resumes from it."""
    backbone = config.text_config
    return {
        "training rows": rows_digest,
        "heads": [[stored[key] for key in ("name", "kind", "classes")] for stored in config.head_list],
        "backbone": [backbone.model_type, backbone.hidden_size, backbone.vocab_size],
        "max_length": config.window_length,
        "pooling": config.pooling,
        "augment": args.augment,
        "contrastive settings": [args.contrastive_weight, args.contrastive_column],
        "LoRA settings": adapters and [getattr(adapters, name, None) for name in ("r", "lora_alpha")],
        "fast_path": fast_path,
        **decisive_args(args),
    }


def record_run(folder: Path, run: dict[str, Any]) -> None:
    write_json(folder / RUN_RECORD, {"format_version": FORMAT_VERSION, "run": run})


def check_same_run(checkpoint: Path, run: dict[str, Any]) -> None:
    record = json.loads((checkpoint / RUN_RECORD).read_text(encoding="utf-8"))
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{checkpoint} has format version {record['format_version']}. Upgrade hf_detect.")
    if changed := [key for key, value in record["run"].items() if run.get(key) != value]:
        raise InputError(f"{checkpoint} was trained with other {listed(changed)}. Resume with the same, or start anew.")


class CheckpointCallback(TrainerCallback):
    """Acts on each new checkpoint, in the process that saved it. A search's are only steps to its figures."""

    def on_save(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        if args.should_save and not state.is_hyper_param_search:
            self.on_checkpoint(Path(args.output_dir, f"checkpoint-{state.global_step}"))

    def on_checkpoint(self, checkpoint: Path) -> None:
        raise NotImplementedError


class RecordCallback(CheckpointCallback):
    def __init__(self) -> None:
        self.run: dict[str, Any] = {}

    def on_checkpoint(self, checkpoint: Path) -> None:
        record_run(checkpoint, self.run)
