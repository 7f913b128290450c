"""`hf-detect train`, for every task: check, read, train, and answer the test file."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.augmentation import chosen_methods
from ..devices import prefers_bf16, share_cores
from ..inference.ensemble import load_models
from ..training.arguments import parse_arguments
from ..training.backbone import describe_backbone
from ..training.checkpoints import check_output_dir
from .base import Task
from .folds import check_folds_dir, train_folds
from .job import Job
from .recipe_data import read_data

logger = logging.getLogger(__name__)


def train(task: Task, flags: Sequence[str]) -> dict[str, Any] | None:
    """Returns the dev metrics, in the main process."""
    share_cores()
    settings, args, free_precision = parse_arguments(flags, task.settings_type, task.defaults)
    if args.process_index != 0:
        logging.getLogger("hf_detect").setLevel(logging.ERROR)
    output = Path(args.output_dir)
    check = check_output_dir if settings.folds == 1 else check_folds_dir
    resume = check(output, args.resume_from_checkpoint, settings.overwrite_output_dir)
    chosen_methods(settings)
    if caveat := task.caveat(settings):
        logger.warning(caveat)

    plan, config, train_rows, dev_rows = read_data(task, settings, args.seed)
    backbone_fields, backbone_tokenizer = describe_backbone(settings)
    config.update(backbone_fields)
    if free_precision and prefers_bf16(args.device.type, config.text_config.hidden_size):
        args.bf16, args.mixed_precision = True, "bf16"
    job = Job(task, settings, plan, config, backbone_tokenizer, "auto" if free_precision or args.bf16 else "float32")

    if settings.folds == 1 and dev_rows is not None:
        summary = job.train(args, train_rows, dev_rows, resume)
    else:
        summary = train_folds(job, args, train_rows, dev_rows, resuming=resume is not None)
    if summary is not None and settings.test_file is not None:
        task.answer_test_file(load_models([output], args.device, job.dtype), settings, output / "results")
    return summary
