"""`audit`: a file's labels, ranked by how much a model that never saw them doubts them."""

import math
import tempfile
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor

from ..data.io.outputs import table_output
from ..data.io.reader import Data, Example, read_as
from ..data.labels.gold import LabelledRows, has_label
from ..data.splits import assign_folds, group_column_of, warn_of_leakage
from ..errors import InputError
from ..inference.scorer import Scorer
from ..model.decisions import decide
from ..model.settings import DetectorSettings
from ..settings.training import AUDIT_DEFAULTS
from ..tasks.options import resolve_options
from ..tasks.prepare import PreparedData, prepare
from ..tasks.rows import check_has_labels
from ..training.arguments import DetectorArguments
from ..training.linear_probe import held_out_logits
from ..training.preprocessing import Preprocessor
from ..training.setup import model_config
from ..training.starting_point import StartingModel, StartingPoint, starting_point
from ..training.trainer import DetectorTrainer
from ..utils.devices import share_cores
from ..utils.processes import preserving_global_state

COLUMNS = ("id", "label", "suggested", "doubt", "text")
MAX_NGRAMS = 100_000
# Their length, against that of the standardised embedding.
NGRAM_WEIGHT = 1.25

# From a mask of the rows to leave out, to their raw logits.
HeldOut = Callable[[np.ndarray], Tensor]


def _by_probes(start: StartingPoint, data: PreparedData, args: DetectorArguments) -> HeldOut:
    rows = data.rows
    config = model_config(data, start)
    preprocessor = Preprocessor(config, start.tokenizer, args)
    model = start.model(config, dtype=torch.float32)
    scorer = Scorer.of(model, preprocessor.tokenizer, args.device, args.evaluation_dtype)
    embeddings = torch.from_numpy(scorer.logits([item.text for item in rows.examples], range(len(rows))).embeddings)
    targets = torch.from_numpy(preprocessor.targets(rows))
    # Single words often decide a label, and a mean over tokens blurs them.
    vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, max_features=MAX_NGRAMS, dtype=np.float32
    )
    ngrams = vectorizer.fit_transform(item.text for item in rows.examples) * (
        NGRAM_WEIGHT * math.sqrt(config.embedding_size)
    )
    return lambda held: held_out_logits(config, embeddings, ngrams, targets, held, args.probe_penalty)


def _by_training(model: StartingModel, data: PreparedData, args: DetectorArguments) -> HeldOut:
    rows = data.rows

    def held_out(held: np.ndarray) -> Tensor:
        with tempfile.TemporaryDirectory() as folder:
            train = list(compress(rows.examples, ~held))
            fold_args = args.with_changes(output_dir=folder)
            trainer = DetectorTrainer(model, fold_args, train_dataset=train, task=data.task, plan=data.plan)
            trainer.train()
            trainer.save_model()
            scorer = Scorer.load(folder, args.device, args.evaluation_dtype)
            return scorer.logits([item.text for item in compress(rows.examples, held)]).values

    return held_out


def _ranked(
    config: DetectorSettings, everything: list[Example], rows: LabelledRows, logits: Tensor
) -> list[dict[str, Any]]:
    """Doubt is the chance that the label is wrong: for tags, of the least likely one. Rows with no label come last."""
    main = config.main_head
    decision, gold = decide(config.heads, logits)[main.name], rows.gold[main.name].hard
    doubts = np.abs(gold - decision.scores.numpy())
    doubts = doubts.max(-1) if main.is_multi_label else (doubts * gold).sum(-1)

    def named(marks: Any) -> Any:
        return main.answer(list(compress(main.labels, marks)))

    found = {
        item.row.place: {"label": None, "suggested": named(decision.chosen[row]), "doubt": None}
        | ({"label": named(gold[row] > 0), "doubt": round(float(doubts[row]), 6)} if is_known else {})
        for row, (item, is_known) in enumerate(zip(rows.examples, has_label(gold), strict=True))
    }
    table = [
        dict.fromkeys(COLUMNS) | {"id": item.id, "text": str(item.text)} | found.get(item.row.place, {})
        for item in everything
    ]
    return sorted(table, key=lambda row: 1 if row["doubt"] is None else -row["doubt"])


def _audit(file: Data, options: dict[str, Any]) -> list[dict[str, Any]]:
    share_cores()
    resolved = resolve_options("custom", options, AUDIT_DEFAULTS)
    settings = resolved.run
    args = DetectorArguments(**resolved.arguments)
    args.check_conflicts()
    if settings.teacher or settings.unlabelled_file is not None:
        raise InputError("An audit judges the file's own labels. Leave out --teacher and --unlabelled_file.")
    if settings.folds < 2:
        raise InputError("An audit needs at least 2 --folds.")
    start = starting_point(settings.model_name_or_path)
    if start.warm_start is not None:  # it keeps its own pooling
        args = args.with_changes(mean_pooling=False)
    data = prepare(resolved.task, args, read_as(file, settings.encoding, settings.sheet), warm_start=start.warm_start)
    args = cast(DetectorArguments, data.settings)
    config = data.config
    rows = data.rows
    check_has_labels(config.heads, rows, "Label some.")
    if start.warm_start is not None:
        warn_of_leakage(rows, start.warm_start.seen, start.warm_start.name)
    folds = assign_folds(rows, settings.folds, args.seed, group_column_of(rows, args.group_column))
    held_out = (
        _by_probes(start, data, args) if args.linear_probe else _by_training(settings.model_name_or_path, data, args)
    )
    logits = torch.zeros(len(rows), sum(head.width for head in config.heads), dtype=torch.float64)
    for held in (folds == fold for fold in range(settings.folds)):
        logits[held] = held_out(held).double()
    return _ranked(config, data.all_texts, rows, logits)


@preserving_global_state()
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
