"""`audit`: a file's labels, ranked by how much a model that never saw them doubts them."""

import math
import tempfile
from collections.abc import Callable, Mapping
from itertools import compress
from pathlib import Path
from typing import NotRequired, TypedDict, cast

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor

from ..data.io.outputs import table_output
from ..data.io.reader import Data, read_as
from ..data.labels.gold import has_label
from ..data.labels.provenance import SOURCE_COLUMN
from ..data.splits import assign_folds, group_column_of, warn_of_leakage
from ..errors import InputError
from ..inference.scorer import Scorer
from ..model.answers import Label
from ..model.decisions import decide
from ..model.heads import Head
from ..settings.training import AUDIT_DEFAULTS
from ..tasks.options import resolve_options
from ..tasks.prepare import PreparedData, prepare
from ..tasks.rows import check_has_labels
from ..training.arguments import DetectorArguments
from ..training.language import check_language, default_backbone
from ..training.linear_probe import held_out_logits
from ..training.preprocessing import Preprocessor
from ..training.setup import model_config
from ..training.starting_point import StartingModel, StartingPoint, starting_point
from ..training.trainer import DetectorTrainer
from ..utils.devices import share_cores
from ..utils.processes import preserving_global_state

MAX_NGRAMS = 100_000
# The norm of a row's n-gram features, relative to that of its standardised embedding.
NGRAM_WEIGHT = 1.25

# Takes a mask of the rows to hold out, fits on the others, and returns the raw logits of the held-out rows.
FoldScorer = Callable[[np.ndarray], Tensor]


class AuditedRow(TypedDict):
    """A row of `audit`'s result. For a multi-label head, `label` and `suggested` are lists of tags.

    Only a file with model-labelled rows has `label_source`, which is kept so that they do not pass for people's.
    """

    id: object
    label: Label
    suggested: Label
    doubt: float | None
    text: str
    label_source: NotRequired[str]


@preserving_global_state()
def audit(
    file: Data, *, output: str | Path | None = None, overwrite: bool = False, **options: object
) -> list[AuditedRow]:
    """Rank a file's labels by how likely they are to be wrong, as `hf-detect audit` does.

    The rows are divided into folds, and each is scored by a model that was fitted on the other folds. That model is a
    linear probe, unless `linear_probe=False` asks for fine-tuning. Only the main head's labels are audited.

    Args:
        file: Labelled rows: a file, a DataFrame, a Dataset or a list of dicts.
        output: A .jsonl, .csv or .parquet file for the result. Without it, nothing is written.
        overwrite: Replace `output` even if hf_detect did not write it, or if it has been changed since.
        **options: The flags of `hf-detect train custom`, such as `label_columns`, `model_name_or_path` or `folds`.

    Returns:
        A dict for each row, the most doubtful first: its `id`, its `label`, the label that the model `suggested`, the
        `doubt` and its `text`. `doubt` is the model's probability that the label is wrong; with tags, that the least
        likely one is. Unlabelled rows and those with tied votes come last, with `None` as `label` and `doubt`.
    """
    with table_output(output, [file, options.get("config")], overwrite) as write:
        table = _audit(file, options)
        write(table)
    return table


def _audit(file: Data, options: Mapping[str, object]) -> list[AuditedRow]:
    """Score each row with a model that was fitted on the other folds, and return the rows by falling doubt."""
    share_cores()
    resolved = resolve_options("custom", options, AUDIT_DEFAULTS)
    settings = resolved.run
    args = DetectorArguments(**resolved.arguments)
    args.check_conflicts()
    if settings.teacher or settings.unlabelled_file is not None:
        raise InputError("An audit checks the labels in the file. Leave out --teacher and --unlabelled_file.")
    if settings.folds < 2:
        raise InputError("An audit needs at least 2 --folds.")
    start = starting_point(settings.model_name_or_path)
    if start.warm_start is not None:
        # `AUDIT_DEFAULTS` asks for mean pooling, which a warm start refuses if the detector pools in another way.
        # False asks for no change, so the detector keeps the pooling that it was trained with.
        args = args.with_changes(mean_pooling=False)

    data = prepare(resolved.task, args, read_as(file, settings.encoding, settings.sheet), warm_start=start.warm_start)
    args = cast(DetectorArguments, data.settings)
    heads = data.config.heads
    rows = data.rows
    check_has_labels(heads, rows, "Label some.")
    if resolved.has_default_backbone:
        settings.model_name_or_path = default_backbone(settings.model_name_or_path, rows.examples)
        start = starting_point(settings.model_name_or_path)
    if not args.allow_english_backbone:
        check_language(start.name, start.tokenizer, rows.examples)
    if start.warm_start is not None:
        warn_of_leakage(rows, start.warm_start.seen, start.warm_start.name)
    fold_of_row = assign_folds(rows, settings.folds, args.seed, group_column_of(rows, args.group_column))

    if args.linear_probe:
        score_fold = _probe_scorer(start, data, args)
    else:
        score_fold = _fine_tuning_scorer(settings.model_name_or_path, data, args)
    logits = torch.zeros(len(rows), sum(head.width for head in heads), dtype=torch.float64)
    for fold in range(settings.folds):
        held_out = fold_of_row == fold
        logits[held_out] = score_fold(held_out).double()
    return _ranked(data, logits)


def _probe_scorer(start: StartingPoint, data: PreparedData, args: DetectorArguments) -> FoldScorer:
    """Embed all rows once, and return a function that scores a fold by a probe on embeddings and character n-grams."""
    texts = [example.text for example in data.rows.examples]
    config = model_config(data, start)
    preprocessor = Preprocessor(config, start.tokenizer, args)
    model = start.model(config, dtype=torch.float32)
    scorer = Scorer.of(model, preprocessor.tokenizer, args.device, args.evaluation_dtype)
    embeddings = torch.from_numpy(scorer.logits(texts, range(len(texts))).embeddings)
    targets = torch.from_numpy(preprocessor.targets(data.rows))
    # Single words often decide a label, and a mean over tokens blurs them.
    vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, max_features=MAX_NGRAMS, dtype=np.float32
    )
    scale = NGRAM_WEIGHT * math.sqrt(config.embedding_size)
    ngrams = vectorizer.fit_transform(texts) * scale
    penalty = cast(float, args.probe_penalty)
    return lambda held_out: held_out_logits(config, embeddings, ngrams, targets, held_out, penalty)


def _fine_tuning_scorer(model: StartingModel, data: PreparedData, args: DetectorArguments) -> FoldScorer:
    """Return a function that scores a fold by a model that it fine-tunes on the other folds."""
    examples = data.rows.examples

    def score_fold(held_out: np.ndarray) -> Tensor:
        with tempfile.TemporaryDirectory() as folder:
            train = list(compress(examples, ~held_out))
            fold_args = args.with_changes(output_dir=folder)
            trainer = DetectorTrainer(model, fold_args, train_dataset=train, task=data.task, plan=data.plan)
            trainer.train()
            trainer.save_model()
            scorer = Scorer.load(folder, args.device, args.evaluation_dtype)
            return scorer.logits([example.text for example in compress(examples, held_out)]).values

    return score_fold


def _ranked(data: PreparedData, logits: Tensor) -> list[AuditedRow]:
    """Return every row of the file, the most doubtful first. `logits` are those of the usable rows, `data.rows`."""
    main = data.config.main_head
    decision = decide(data.config.heads, logits)[main.name]
    gold = data.rows.gold[main.name].hard
    is_labelled = has_label(gold)
    errors = np.abs(gold - decision.scores.numpy())
    doubts = errors.max(-1) if main.is_multi_label else (errors * gold).sum(-1)

    index_of_place = {example.row.place: index for index, example in enumerate(data.rows.examples)}
    has_model_labels = data.rows.is_model_labelled.any()
    table = []
    for example in data.all_texts:
        row = AuditedRow(id=example.id, label=None, suggested=None, doubt=None, text=str(example.text))
        index = index_of_place.get(example.row.place)
        if index is not None:
            row["suggested"] = _label_of(main, decision.chosen[index])
            if is_labelled[index]:
                row["label"] = _label_of(main, gold[index] > 0)
                row["doubt"] = round(float(doubts[index]), 6)
        if has_model_labels:
            row["label_source"] = example.row.get(SOURCE_COLUMN)
        table.append(row)
    return sorted(table, key=lambda row: 1 if row["doubt"] is None else -row["doubt"])


def _label_of(head: Head, is_chosen: np.ndarray | Tensor) -> Label:
    """Return the class, or the list of tags, that a mask over the head's labels stands for."""
    return head.answer(list(compress(head.labels, is_chosen)))
