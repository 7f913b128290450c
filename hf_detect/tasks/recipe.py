"""`hf-detect train`, for every task: check, read, train, export, evaluate, publish."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.augmentation import chosen_methods
from ..data.gold import Labelled, known, own_gold
from ..data.reader import Text, read_texts
from ..data.splits import split_off, text_hashes
from ..devices import prefers_bf16, share_cores
from ..errors import InputError, listed
from ..files import write_text
from ..inference.evaluation import check_slices, map_rows, score_labelled, write_results
from ..inference.scorer import Scorer
from ..inference.seen import record_seen
from ..metrics.heads import fit_override
from ..model.configuration import DetectorConfig
from ..model.remote_code import ENTRY_POINTS, save_code
from ..model_folder import whole_model
from ..training.arguments import parse_arguments
from ..training.backbone import describe_backbone
from ..training.card import public_name, render_card
from ..training.checkpoints import check_output_dir
from ..training.fit import Run
from ..training.hub import Publisher
from ..training.plan import Plan
from ..training.settings import Settings
from .base import Task
from .labelled import check_judgeable, metrics_on, usable_rows

logger = logging.getLogger(__name__)


def train(task: Task, flags: Sequence[str]) -> dict[str, Any] | None:
    """Returns the dev metrics, in the main process."""
    share_cores()
    settings, args, free_precision = parse_arguments(flags, task.settings_type, task.defaults)
    if args.process_index != 0:
        logging.getLogger("hf_detect").setLevel(logging.ERROR)
    output = Path(args.output_dir)
    resume = check_output_dir(output, args.resume_from_checkpoint, settings.overwrite_output_dir)
    chosen_methods(settings)
    if caveat := task.caveat(settings):
        logger.warning(caveat)

    plan, config, train_rows, dev_rows = _read_data(task, settings, args.seed)
    backbone_fields, backbone_tokenizer = describe_backbone(settings)
    config.update(backbone_fields)
    if free_precision and prefers_bf16(args.device.type, config.text_config.hidden_size):
        args.bf16, args.mixed_precision = True, "bf16"
    publisher = Publisher(args) if args.push_to_hub and args.process_index == 0 else None
    args.push_to_hub = False

    def write_card(folder: Path, summary: dict[str, Any] | None) -> None:
        model_id = publisher.repo_id if publisher else str(output)
        data = _describe_data(settings, train_rows, dev_rows)
        write_text(folder / "README.md", render_card(model_id, config, settings, args, data, caveat, summary))

    def on_checkpoint(checkpoint: Path) -> None:
        write_card(checkpoint, None)
        save_code(checkpoint)
        if publisher:
            publisher.push_checkpoint(checkpoint)

    metrics = metrics_on(task, plan.heads, dev_rows)
    run = Run(settings, args, config, backbone_tokenizer, plan, train_rows, dev_rows, metrics)
    run_figures = run.train(resume, on_checkpoint)
    if args.process_index != 0:
        return None

    with whole_model(output) as folder:
        run.finished_model().save_pretrained(folder)
        run.tokenizer.save_pretrained(folder)
        save_code(folder)
        record_seen(folder, train_rows.texts + dev_rows.texts)
        # The final thresholds and figures come from the saved model, by the path that its users take.
        scorer = Scorer.load(folder, args.device, "auto" if free_precision or args.bf16 else "float32")
        logits, dev_sample = score_labelled(scorer, dev_rows, "Dev")
        heads = fit_override(config.heads, dev_rows.gold, logits)
        for own in (config, scorer.config):
            own.set_heads(heads)
        scorer.config.save_pretrained(folder)
        _, train_sample = score_labelled(scorer, train_rows.take(map_rows(train_rows)), "Train")
        title, samples = f"{output.resolve().name} on its dev rows", [train_sample, dev_sample]
        summary = write_results(
            folder / "results", title, heads, dev_rows, logits, samples, metrics, settings.slice_by, run_figures
        )
        write_card(folder, summary)
    logger.info("The model is in %s, and its report in %s.", output, output / "results" / "report.html")
    if settings.test_file is not None:
        task.answer_test_file(replace(scorer, folder=output), settings, output / "results")
    if publisher:
        publisher.push_model(output)
        logger.info("Pushed to %s.", publisher.repo_id)
    return summary


def _read_data(task: Task, settings: Settings, seed: int) -> tuple[Plan, DetectorConfig, Labelled, Labelled]:
    """Read and check every file. The config still lacks its backbone."""
    if settings.train_file is None:
        raise InputError("Give --train_file, the labelled rows to learn from.")
    columns = [settings.text_column] if settings.text_column else task.text_columns
    texts = read_texts(settings.train_file, columns)
    plan = task.plan(settings, texts)
    # An auxiliary head overrides if it has a threshold. Until that is fitted on dev, it is out of reach.
    heads = [replace(h, override_threshold=1.0) if h.auxiliary_to and settings.override else h for h in plan.heads]
    config = DetectorConfig(
        head_list=[head.to_dict() for head in heads],
        head_dropout=settings.head_dropout,
        cleaning=settings.cleaning,
        undo_evasion=settings.undo_evasion,
        min_words=task.min_words,
        task=task.name,
        text_column=columns[0],
        label_layout=plan.label_layout,
        **ENTRY_POINTS,
    )
    train_rows = usable_rows(task, config, texts, soft=settings.labels == "soft")
    if settings.dev_file is None:
        train_rows, dev_rows = split_off(train_rows, settings.dev_fraction, seed)
        logger.info("No --dev_file: %d rows are split off for dev, and %d stay.", len(dev_rows), len(train_rows))
    else:
        dev_rows = usable_rows(task, config, read_texts(settings.dev_file, columns))
    check_judgeable(heads, dev_rows, "Give a --dev_file that has some, or more training rows.")
    check_slices(dev_rows, settings.slice_by)
    if settings.max_train_samples is not None:
        sample = np.random.default_rng(seed).permutation(len(train_rows))[: settings.max_train_samples]
        train_rows = train_rows.take(np.sort(sample))
    if (shared := np.isin(text_hashes(dev_rows.texts), text_hashes(train_rows.texts))).any():
        logger.warning("Texts in both train and dev, which flatter the dev figures: %s.", dev_rows.describe(shared))
    _warn_of_unlearnt(config, train_rows, settings.labels == "soft")
    if settings.test_file is not None:
        task.check_test_file(settings, read_texts(settings.test_file, columns))
    return plan, config, train_rows, dev_rows


def _warn_of_unlearnt(config: DetectorConfig, data: Labelled, soft: bool) -> None:
    for head in (head for head in config.heads if head.auxiliary_to is None):
        gold = own_gold(head, data.gold[head.name].soft if soft else data.gold[head.name].hard)
        if not known(gold).any():
            raise InputError(f"No training row has a label for {head.name!r}. Add some, or leave the head out.")
        if absent := [name for name, total in zip(head.classes, np.nansum(gold, 0), strict=True) if not total]:
            logger.warning("No training row of %r has the class %s, so it cannot be learnt.", head.name, listed(absent))


def _describe_data(settings: Settings, train_rows: Labelled, dev_rows: Labelled) -> str:
    def name(texts: Sequence[Text]) -> str:
        return public_name(texts[0].row.source)

    dev = "split off from it" if settings.dev_file is None else f"of {name(dev_rows.texts)}"
    return f"Trained on {len(train_rows):,} rows of {name(train_rows.texts)}. The {len(dev_rows):,} dev rows are {dev}."
