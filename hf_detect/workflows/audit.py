"""`audit`: a file's labels, ranked by how much a model that never saw them doubts them."""

import logging
import math
import tempfile
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor

from ..data.io.contexts import with_contexts
from ..data.io.reader import Data, Text, read_as, read_texts
from ..data.labels.gold import Labelled, known
from ..data.splits import assign_folds, group_column_of, text_hashes
from ..devices import share_cores
from ..errors import InputError
from ..inference.scorer import Scorer
from ..model.configuration import DetectorConfig
from ..model.decisions import decide
from ..process_state import leaving_no_trace
from ..training.arguments import DetectorArguments, own_copy
from ..training.examples import Encoder
from ..training.plan import Plan
from ..training.probe import held_out_logits
from ..training.reading import check_judgeable, context_columns
from ..training.run_setup import config_and_rows, plan_heads, settle_reading, text_columns
from ..training.start import Start, start_from
from ..training.task import Task
from ..training.trainer import DetectorTrainer
from .config_file import read_config
from .options import resolve_options
from .table_output import table_output

logger = logging.getLogger(__name__)

COLUMNS = ("id", "label", "suggested", "doubt", "text")
DEFAULTS = {"folds": 5, "linear_probe": True, "mean_pooling": True, "probe_penalty": 0.5}
MAX_NGRAMS = 100_000
# Their length, against that of the standardised embedding.
NGRAM_WEIGHT = 1.25

# From a mask of the rows to leave out, to their raw logits.
HeldOut = Callable[[np.ndarray], Tensor]


def _by_probes(start: Start, config: DetectorConfig, args: DetectorArguments, rows: Labelled) -> HeldOut:
    config.update(start.describe(args))
    encoder, model = Encoder(config, start.tokenizer, args), start.model(config, dtype=torch.float32)
    scorer = Scorer.of(model, encoder.tokenizer, args.device, args.judging_dtype)
    embeddings = torch.from_numpy(scorer.logits([item.text for item in rows.texts], range(len(rows))).embeddings)
    targets = torch.from_numpy(encoder.targets(rows))
    # Single words often decide a label, and a mean over tokens blurs them.
    vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, max_features=MAX_NGRAMS, dtype=np.float32
    )
    ngrams = vectorizer.fit_transform(item.text for item in rows.texts) * (
        NGRAM_WEIGHT * math.sqrt(config.embedding_size)
    )
    return lambda held: held_out_logits(config, embeddings, ngrams, targets, held, args.probe_penalty)


def _by_training(model: Any, task: Task, plan: Plan, args: DetectorArguments, rows: Labelled) -> HeldOut:
    def held_out(held: np.ndarray) -> Tensor:
        with tempfile.TemporaryDirectory() as folder:
            own, texts = own_copy(args), list(compress(rows.texts, ~held))
            own.output_dir = folder
            trainer = DetectorTrainer(model, own, train_dataset=texts, task=task, plan=plan)
            trainer.train()
            trainer.save_model()
            scorer = Scorer.load(folder, args.device, args.judging_dtype)
            return scorer.logits([item.text for item in compress(rows.texts, held)]).values

    return held_out


def _ranked(config: DetectorConfig, everything: list[Text], rows: Labelled, logits: Tensor) -> list[dict[str, Any]]:
    """Doubt is the chance that the label is wrong: for tags, of the least likely one. Rows with no label come last."""
    main = config.heads[0]
    decision, gold = decide(config.heads, logits)[main.name], rows.gold[main.name].hard
    doubts = np.abs(gold - decision.scores.numpy())
    doubts = doubts.max(-1) if main.takes(0) else (doubts * gold).sum(-1)

    def named(marks: Any) -> Any:
        return main.answer(list(compress(main.labels, marks)))

    found = {
        item.row.place: {"label": None, "suggested": named(decision.chosen[row]), "doubt": None}
        | ({"label": named(gold[row] > 0), "doubt": round(float(doubts[row]), 6)} if is_known else {})
        for row, (item, is_known) in enumerate(zip(rows.texts, known(gold), strict=True))
    }
    table = [
        dict.fromkeys(COLUMNS) | {"id": item.id, "text": str(item.text)} | found.get(item.row.place, {})
        for item in everything
    ]
    return sorted(table, key=lambda row: 1 if row["doubt"] is None else -row["doubt"])


def _audit(file: Data, options: dict[str, Any]) -> list[dict[str, Any]]:
    share_cores()
    given = (read_config(options["config"]) if options.get("config") else {}) | options
    defaults = {name: value for name, value in DEFAULTS.items() if given.get(name) is None}
    task, settings, args = resolve_options("custom", options | defaults | {"output_dir": "."})
    if settings.teacher or settings.unlabelled_file is not None:
        raise InputError("An audit judges the file's own labels. Leave out --teacher and --unlabelled_file.")
    if settings.folds < 2:
        raise InputError("An audit needs at least 2 --folds.")
    start = start_from(settings.model_name_or_path)
    if start.earlier is not None:
        args.mean_pooling = False
    settle_reading(task, start, args)
    texts = read_texts(read_as(file, settings.encoding, settings.sheet), text_columns(task, start, args))
    plan = plan_heads(task, start, args, texts)
    contexts = context_columns(task, args, start.earlier and start.earlier.context_columns, plan)
    texts = task.one_row_for_each_text(plan.label_layout, list(with_contexts(texts, contexts)))
    config, rows = config_and_rows(task, start, args, plan, texts)
    check_judgeable(config.heads, rows, "Label some.")
    if start.seen is not None and (seen := np.isin(text_hashes(rows.texts), start.seen)).any():
        logger.warning("%s has learnt these labels, and will doubt them less: %s.", start.title, rows.describe(seen))
    folds = assign_folds(rows, settings.folds, args.seed, group_column_of(rows, args.group_column))
    if args.linear_probe:
        held_out = _by_probes(start, config, args, rows)
    else:
        held_out = _by_training(settings.model_name_or_path, task, plan, args, rows)
    logits = torch.zeros(len(rows), sum(head.width for head in config.heads), dtype=torch.float64)
    for held in (folds == fold for fold in range(settings.folds)):
        logits[held] = held_out(held).double()
    return _ranked(config, texts, rows, logits)


@leaving_no_trace()
def audit(
    file: Data, *, output: str | Path | None = None, overwrite: bool = False, **options: Any
) -> list[dict[str, Any]]:
    """`hf-detect audit`, with the flags of `train custom` as keyword arguments.

    Returns:
        For each row, the most doubtful first: its `id`, `label`, the `suggested` one, the `doubt`, and its `text`.
    """
    with table_output(output, [file, options.get("config")], overwrite) as write:
        write(table := _audit(file, options))
    return table
