"""One training run, from labelled rows to a trained model."""

import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import EarlyStoppingCallback, EvalPrediction, set_seed

from ..data.augmentation import augment_rows
from ..data.cleaning import build_cleaner, rebuild_tokenizer
from ..data.gold import Labelled, training_targets
from ..errors import InputError, listed
from ..metrics.heads import Metrics, fit_on_dev
from ..model.configuration import DetectorConfig
from ..model.modeling import DetectorModel
from .backbone import build_model, plain_model
from .checkpoints import CompleteCheckpoint, check_same_run, decisive_args, remove_checkpoints
from .contrastive import check_contrasts, row_kinds
from .examples import clean_texts, tokenize
from .losses import DetectorLoss
from .plan import Plan
from .probe import ProbeTrainer
from .settings import Settings
from .trainer import DetectorTrainer

logger = logging.getLogger(__name__)

OUT_OF_MEMORY = (
    "Out of memory. Lower --per_device_train_batch_size and raise --gradient_accumulation_steps to match, add "
    "--activation_checkpointing, lower --max_length, or train adapters with --use_peft (and --load_in_4bit)."
)


class Run:
    """Builds the data sets, model and trainer. `metrics` scores logits on the dev rows."""

    def __init__(
        self,
        settings: Settings,
        args: Any,
        config: DetectorConfig,
        backbone_tokenizer: Any,
        plan: Plan,
        train: Labelled,
        dev: Labelled,
        metrics: Metrics,
    ) -> None:
        self.settings, self.args, self.config, self.dev, self.metrics = settings, args, config, dev, metrics
        self._check_selection_metric()
        cleaner = build_cleaner(config.cleaning, config.undo_evasion)
        self.tokenizer = rebuild_tokenizer(backbone_tokenizer, config.window_length, cleaner)
        # Cleaning comes before augmentation and not again after it, where it would strip what AEDA adds.
        plain_tokenizer = rebuild_tokenizer(backbone_tokenizer, config.window_length)

        soft = settings.labels == "soft"
        texts, targets = clean_texts(train.texts, cleaner), training_targets(plan.heads, train.gold, soft)
        smoothing = {"smoothing": args.label_smoothing_factor} if args.label_smoothing_factor else {}
        options = {name: replace(option, **smoothing) for name, option in plan.losses.items()}
        loss = DetectorLoss(plan.heads, options, torch.from_numpy(targets))
        kinds = row_kinds(plan.heads, train, settings.contrastive_column) if settings.contrastive_weight else None
        if kinds is not None:
            check_contrasts(kinds, args.train_batch_size)
        self.data_digest = sha256("\n".join(texts).encode() + np.nan_to_num(targets, nan=-1).tobytes()).hexdigest()
        with args.main_process_first(desc="augmentation"):
            variants = augment_rows(texts, [item.row for item in train.texts], settings, args.seed)
        added = [(row, text) for versions in variants.values() for row, text in enumerate(versions) if text.strip()]
        origins = [*range(len(texts)), *(row for row, _ in added)]
        train_set = tokenize(texts + [text for _, text in added], targets[origins], plain_tokenizer, "training")
        if kinds is not None:
            train_set = train_set.add_column("kinds", kinds[origins])
        dev_targets = training_targets(plan.heads, dev.gold, soft)
        dev_set = tokenize(clean_texts(dev.texts, cleaner), dev_targets, plain_tokenizer, "dev")

        set_seed(args.seed)
        patience = settings.early_stopping_patience if args.load_best_model_at_end else 0
        build = partial(ProbeTrainer, penalty=settings.probe_penalty) if settings.linear_probe else DetectorTrainer
        self.trainer = build(
            model=build_model(settings, config, args),
            args=args,
            train_dataset=train_set,
            eval_dataset=dev_set,
            processing_class=self.tokenizer,
            compute_metrics=self._evaluate,
            callbacks=[EarlyStoppingCallback(patience)] if patience > 0 else None,
            loss=loss,
            contrastive_weight=settings.contrastive_weight,
            fast_path=settings.fast_path,
        )

    def _evaluate(self, prediction: EvalPrediction) -> dict[str, float]:
        logits = torch.from_numpy(prediction.predictions).double()
        self.config.set_heads(fit_on_dev(self.config.heads, self.dev.gold, logits))
        return self.metrics(self.config.heads, logits)

    def _check_selection_metric(self) -> None:
        """Trainer would notice a wrong name only after the first epoch."""
        heads = self.config.heads
        logits = torch.zeros(len(self.dev), sum(head.width for head in heads), dtype=torch.float64)
        names = [*self.metrics(heads, logits), "loss"]
        if (name := self.args.metric_for_best_model.removeprefix("eval_")) not in names:
            raise InputError(
                f"The dev rows give no {name!r} for --metric_for_best_model. They give {listed(names, 200)}."
            )

    def _identity(self) -> dict[str, Any]:
        """What must not change between a checkpoint and the run that resumes from it."""
        settings, args, backbone = self.settings, self.args, self.config.text_config
        return {
            "training rows": self.data_digest,
            "heads": [[head.name, head.kind, head.classes] for head in self.config.heads],
            "backbone": [backbone.model_type, backbone.hidden_size, backbone.vocab_size],
            "max_length": self.config.window_length,
            "pooling": self.config.pooling,
            "augment": settings.augment,
            "contrastive settings": [settings.contrastive_weight, settings.contrastive_column],
            "LoRA settings": [settings.lora_r, settings.lora_alpha] if settings.use_peft else None,
            "fast_path": self.trainer.fast_path.enabled,
            **decisive_args(args),
        }

    def train(self, resume: Path | None, on_checkpoint: Callable[[Path], None]) -> dict[str, float]:
        """Returns Trainer's own figures, such as `train_runtime`."""
        if resume is not None:
            check_same_run(resume, self._identity())
        elif self.args.should_save:
            remove_checkpoints(Path(self.args.output_dir))
        self.trainer.add_callback(CompleteCheckpoint(self._identity(), on_checkpoint))
        logger.info(
            "Training %s parameters on %s rows: %d process(es) on %s, %d thread(s) each, in %s.",
            f"{self.trainer.get_num_trainable_parameters():,}",
            f"{len(self.trainer.train_dataset):,}",
            self.args.world_size,
            self.args.device.type,
            torch.get_num_threads(),
            "fp32" if self.args.mixed_precision == "no" else self.args.mixed_precision,
        )
        try:
            with redirect_stdout(sys.stderr):
                output = self.trainer.train(resume_from_checkpoint=resume and str(resume))
        except (RuntimeError, MemoryError) as error:
            if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error):
                raise InputError(OUT_OF_MEMORY) from error
            raise
        self.trainer.accelerator.wait_for_everyone()
        return {**output.metrics, "world_size": self.args.world_size}

    def finished_model(self) -> DetectorModel:
        """The trained weights alone. The trainer and its optimiser state are let go."""
        model = self.trainer.accelerator.unwrap_model(self.trainer.model, keep_fp32_wrapper=False)
        self.trainer.accelerator.free_memory()
        del self.trainer
        return plain_model(model, self.settings.model_name_or_path)
