"""The model card. It names the classes and what came from the Hub, and no text, file or folder of the user's."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from huggingface_hub import ModelCardData
from peft import PeftConfig
from transformers import SchedulerType

from ...data.io.reader import HUB_PREFIX
from ...data.labels.provenance import MEASURED_ON_MODEL_LABELS, TRAINED_ON_MODEL_LABELS
from ...evaluation.intervals import exact_interval
from ...evaluation.no_verdict import REASON_WORDS
from ...model.settings import DetectorSettings
from ...output.atomic import read_json_object, write_text
from ...tasks.defaults import reasons_by_flag
from ...tasks.split import Split
from ...tasks.teacher_scores import AGREEMENT_ONLY
from ...utils.templates import render
from ..setup import Setup
from ..starting_point import StartingPoint
from .checkpoints import CheckpointCallback


def hub_name(location: str) -> str | None:
    """Return the name of a model or data set if it is from the Hub, and `None` if it is local."""
    path = Path(location.removeprefix(HUB_PREFIX).split(":")[0]).expanduser()
    return None if not location or path.exists() or path.is_absolute() else location


def _of_hub_datasets(sources: Sequence[str]) -> str:
    """Return " of NAME and NAME" if all `sources` are data sets from the Hub, and otherwise an empty string."""
    names = [source for source in sources if source.startswith(HUB_PREFIX) and hub_name(source)]
    return f" of {' and '.join(names)}" if names and len(names) == len(sources) else ""


def _describe_data(split: Split, start: StartingPoint) -> str:
    """Return the card's sentences on what the model has learnt from."""
    train = split.train
    dev = split.dev
    if set(dev.sources) <= set(train.sources):
        origin = " split off from the same"
    else:
        origin = _of_hub_datasets(dev.sources) or " from another file"
    text = f"Trained on {len(train):,} rows{_of_hub_datasets(train.sources)}."
    if split.fold_of_row is None:
        text += f" The {len(dev):,} dev rows are{origin}."
    else:
        text += " They also served as dev rows, each scored by a probe that was fitted on the other folds."
    if start.warm_start is not None:
        earlier = f"the detector {start.name}" if hub_name(start.name) else "another detector"
        text += f" It was fine-tuned from {earlier}, and so has learnt from its rows too."
    teacher = split.data.plan.teacher
    if teacher is not None:
        names = dict.fromkeys(hub_name(name) or "a local model" for name in teacher.names)
        text += f" It learnt the scores of its teacher, {' and '.join(names)}, on these"
        text += f" and on {len(split.unlabelled):,} unlabelled texts." if len(split.unlabelled) else "."
    return text


def _describe_adapters(adapters: PeftConfig | None) -> str:
    if adapters is None:
        return "no"
    method = type(adapters).__name__.removesuffix("Config")
    size = f", rank {adapters.r}, alpha {adapters.lora_alpha}" if hasattr(adapters, "lora_alpha") else ""
    return f"{method}{size}, merged"


class CardCallback(CheckpointCallback):
    """Gives each checkpoint a model card, and the finished model one with metrics.

    Attributes:
        model_id: The model's name on the Hub, if it is pushed.
        output: The folder whose name the model has otherwise.
        adapters: The config of the adapters that are trained, if any.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.args = setup.args
        self.model_id: str | None = None
        self.output = setup.args.output_path
        self.adapters: PeftConfig | None = None

    def on_checkpoint(self, checkpoint: Path) -> None:
        self.write(checkpoint)

    def write(self, folder: Path, summary: Mapping[str, object] | None = None, note: str | None = None) -> None:
        """Write the card into `folder`, with the final metrics and a further caveat if there are any."""
        setup = self.setup
        start = setup.start
        split = setup.split
        if split is None:
            return
        model_id = self.model_id or self.output.resolve().name
        caveats = [setup.task.caveat(source) for source in split.train.sources]
        if split.has_teachers_dev_labels:
            caveats.append(AGREEMENT_ONLY)
        has_model_dev_labels = bool(split.dev.is_model_labelled.any())
        if setup.config.has_model_labels:
            caveats.append(TRAINED_ON_MODEL_LABELS)
        if has_model_dev_labels:
            caveats.append(MEASURED_ON_MODEL_LABELS)
        caveats.append(note)
        metadata = ModelCardData(
            library_name="transformers",
            pipeline_tag="text-classification",
            tags=["hf_detect"],
            base_model=hub_name(start.name),
        )
        # Only the saved config has the scope, which is fitted when the model is saved.
        saved = DetectorSettings(**DetectorSettings.known_fields(read_json_object(folder / "config.json")))
        card = render(
            "training/callbacks/card.md.jinja",
            metadata=metadata.to_yaml(),
            name=Path(model_id).name,
            model_id=json.dumps(model_id),
            config=setup.config,
            heads=setup.config.heads,
            scope=saved.scope if setup.config.main_head.can_flag else None,
            long_words=saved.long_words if setup.config.main_head.can_flag else 0,
            settings=self._settings(),
            reasons=reasons_by_flag(split.data),
            probe=self.args.linear_probe,
            data=_describe_data(split, start),
            caveat=" ".join(filter(None, caveats)),
            summary=summary,
            labels_are_teachers=split.has_teachers_dev_labels or has_model_dev_labels,
            exact_interval=exact_interval,
            reason_words=REASON_WORDS,
        )
        write_text(folder / "README.md", card)

    def _settings(self) -> dict[str, object]:
        """Return the rows of the card's table of settings."""
        args = self.args
        config = self.setup.config
        settings: dict[str, object] = {
            "Backbone": hub_name(self.setup.start.name) or config.text_config.model_type,
            "Tokens in a window": config.window_length,
            "Cleaning": f"{config.cleaning}, evasion undone" if config.undo_evasion else config.cleaning,
            "Labels": args.labels,
            "Augmentation": ", ".join(args.augment) or "none",
        }
        if args.crops:
            noise = f"with up to {args.typos:.0%} of words mistyped and {args.shuffled_words:.0%} shuffled"
            settings["Random crops"] = f"{args.crops} of each text, {noise}"
        settings |= self._probe_settings() if args.linear_probe else self._fine_tuning_settings()
        settings["Mixed precision"] = args.mixed_precision
        settings["Seed"] = args.seed
        return settings

    def _probe_settings(self) -> dict[str, object]:
        layers = ", ".join(map(str, self.setup.config.pooled_layers or [])) or "the last"
        return {"Frozen layers read": layers, "Penalty": f"{self.args.probe_penalty:g}"}

    def _fine_tuning_settings(self) -> dict[str, object]:
        args = self.args
        schedule = SchedulerType(args.lr_scheduler_type).value
        contrastive = f"{args.contrastive_weight:g} by {args.contrastive_column or 'class'}"
        return {
            "Contrastive loss": contrastive if args.contrastive_weight else "no",
            "Adapters": _describe_adapters(self.adapters),
            "Length": f"{args.max_steps} steps" if args.max_steps > 0 else f"up to {args.num_train_epochs:g} epochs",
            "Batch size": args.step_size,
            "Learning rate": f"{args.learning_rate:g}, {schedule}, warm-up {args.warmup_steps:g}",
            "Weight decay": args.weight_decay,
            "Checkpoint": f"best {args.metric_for_best_model}" if args.load_best_model_at_end else "last",
        }
