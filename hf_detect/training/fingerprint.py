"""Computing the fingerprint of a run: the rows, weights and settings that decide what its model learns."""

import inspect
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from hashlib import sha256
from types import FunctionType
from uuid import uuid4

import numpy as np
from peft import PeftConfig

from ..data.labels.gold import LabelledRows
from ..data.splits import text_hashes
from ..model.configuration import DetectorConfig
from ..model.heads import HeadLoss
from ..model.modeling import DetectorModel
from ..model.settings import ModelSettings
from ..output.fingerprint import TRAINER_SOURCE, Fingerprint
from ..settings.fields import Affects
from ..settings.training import names_affecting
from .arguments import DetectorArguments
from .setup import Setup

# Fields of `TrainingArguments` that any resumed run must share, or its card would describe another run.
MAIN_ARGUMENTS = (
    "seed",
    "data_seed",
    "optim",
    "learning_rate",
    "lr_scheduler_type",
    "warmup_steps",
    "weight_decay",
    "max_grad_norm",
    "label_smoothing_factor",
    "metric_for_best_model",
)
# Further fields that it must share if it resumes without being asked to.
OTHER_ARGUMENTS = (
    "adam_beta1",
    "adam_beta2",
    "adam_epsilon",
    "optim_args",
    "lr_scheduler_kwargs",
    "neftune_noise_alpha",
    "eval_strategy",
    "eval_steps",
    "load_best_model_at_end",
    "greater_is_better",
    "save_only_model",
    "bf16",
    "fp16",
    "dataloader_drop_last",
)


def _values(args: DetectorArguments, names: Iterable[str]) -> dict[str, object]:
    return {name: getattr(args, name) for name in names}


def learning_settings(args: DetectorArguments) -> dict[str, object]:
    """Return those of our settings that change what a model learns, and the length of training."""
    ours = names_affecting(Affects.SETUP, Affects.MODEL, Affects.FITTING)
    return _values(args, (*ours, "num_train_epochs", "max_steps"))


def rows_digest(rows: LabelledRows) -> str:
    """Return a digest of the rows' texts and labels."""
    labels = b"".join(np.nan_to_num(gold.soft, nan=-1).tobytes() for gold in rows.gold.values())
    return sha256(text_hashes(rows.examples).tobytes() + labels).hexdigest()


def weights_digest(model: DetectorModel) -> str:
    """Return a digest of a sample of the weights, which is enough to tell one model from another."""
    samples = model._sample_weights().values()
    return sha256(b"".join(sample.float().numpy().tobytes() for sample in samples)).hexdigest()


def _source_digest(classes: Iterable[type]) -> str:
    """Return a digest of the methods of these classes, so that a run with an edited loss counts as another run."""
    methods = [member for cls in classes for member in vars(cls).values() if isinstance(member, FunctionType)]
    try:
        return sha256("".join(map(inspect.getsource, methods)).encode()).hexdigest()
    except OSError:  # code that was typed at a prompt has no source, so it never counts as the same
        return uuid4().hex


def make_fingerprint(
    args: DetectorArguments,
    run: Mapping[str, object],
    dev: LabelledRows | None,
    losses: Mapping[str, HeadLoss],
    other_settings: Mapping[str, object] = {},
) -> Fingerprint:
    """Return a fingerprint of `run` and `other_settings`, together with what every run records."""
    always = {
        "batch size": args.step_size,
        **_values(args, MAIN_ARGUMENTS),
        "dev rows": None if dev is None else rows_digest(dev),
        "head weights and losses": {name: asdict(loss) for name, loss in losses.items()},
    }
    settings = {**learning_settings(args), **_values(args, OTHER_ARGUMENTS), **other_settings}
    # By way of JSON, so that it compares equal to a stored one.
    return Fingerprint(*json.loads(json.dumps([{**run, **always}, settings], default=str)))


def trainer_fingerprint(
    setup: Setup,
    config: DetectorConfig,
    *,
    training_rows: str,
    starting_weights: str,
    adapters: PeftConfig | None,
    fast_path: bool,
    subclasses: Iterable[type],
) -> Fingerprint:
    """Return the fingerprint of one trainer's run, from the digests of its training rows and starting weights."""
    args = setup.args
    backbone = config.text_config
    lora = None if adapters is None else [getattr(adapters, name, None) for name in ("r", "lora_alpha")]
    run = {
        "training rows": training_rows,
        "heads": [[head[key] for key in ("name", "kind", "classes")] for head in config.head_list or []],
        "backbone": [backbone.model_type, backbone.hidden_size, backbone.vocab_size],
        "max_length": config.window_length,
        "pooling": config.pooling,
        **_values(args, (setting.name for setting in fields(ModelSettings))),
        "augment": args.augment,
        "crops": [args.crops, args.typos, args.shuffled_words],
        "contrastive settings": [args.contrastive_weight, args.contrastive_column],
        "LoRA settings": lora,
        "fast_path": fast_path,
    }
    others = {"starting weights": starting_weights, TRAINER_SOURCE: _source_digest(subclasses)}
    return make_fingerprint(args, run, setup.dev, config.losses, others)
