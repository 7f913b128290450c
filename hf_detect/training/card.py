"""The model card. It names files and classes, and never quotes a text."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from ..data.reader import HUB_PREFIX
from ..model.configuration import DetectorConfig
from ..templates import render
from .settings import Settings


def public_name(location: str) -> str:
    """A Hub name as it is, and a local path without its folders."""
    path = Path(location.removeprefix(HUB_PREFIX)).expanduser()
    return path.name if path.exists() or path.is_absolute() else location


def _probing(settings: Settings, config: DetectorConfig) -> dict[str, Any]:
    layers = ", ".join(map(str, config.pooled_layers or []))
    return {"Frozen layers read": layers, "Penalty": f"{settings.probe_penalty:g}"}


def _fine_tuning(settings: Settings, args: Any) -> dict[str, Any]:
    return {
        "Contrastive loss": f"{settings.contrastive_weight:g} by {settings.contrastive_column or 'class'}"
        if settings.contrastive_weight
        else "no",
        "LoRA": f"rank {settings.lora_r}, alpha {settings.lora_alpha}, merged" if settings.use_peft else "no",
        "Length": f"{args.max_steps} steps" if args.max_steps > 0 else f"up to {args.num_train_epochs:g} epochs",
        "Batch size": args.train_batch_size * args.gradient_accumulation_steps * args.world_size,
        "Learning rate": f"{args.learning_rate:g}, {args.lr_scheduler_type.value}, warm-up {args.warmup_steps:g}",
        "Weight decay": args.weight_decay,
        "Checkpoint": f"best {args.metric_for_best_model}" if args.load_best_model_at_end else "last",
    }


def render_card(
    model_id: str,
    config: DetectorConfig,
    settings: Settings,
    args: Any,
    data: str,
    caveat: str | None,
    summary: dict[str, Any] | None,
) -> str:
    """Without `summary`, the card is that of a checkpoint."""
    backbone = settings.model_name_or_path
    shown = {
        "Backbone": public_name(backbone),
        "Tokens in a window": config.window_length,
        "Cleaning": config.cleaning + ", disguised letters undone" * config.undo_evasion,
        "Labels": settings.labels,
        "Augmentation": ", ".join(settings.augment) or "none",
        **(_probing(settings, config) if settings.linear_probe else _fine_tuning(settings, args)),
        "Mixed precision": args.mixed_precision,
        "Seed": args.seed,
    }
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag="text-classification",
        tags=["hf_detect"],
        base_model=None if Path(backbone).expanduser().exists() else backbone,
    )
    return render(
        "training/card.md.jinja",
        metadata=metadata.to_yaml(),
        name=Path(model_id).name,
        model_id=json.dumps(model_id),
        config=config,
        heads=config.heads,
        settings=shown,
        probe=settings.linear_probe,
        data=data,
        caveat=caveat,
        summary=summary,
    )
